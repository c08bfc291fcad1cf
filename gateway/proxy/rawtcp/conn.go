// Package rawtcp reads and writes TCP sockets without telling Go's scheduler of each system call.
//
// Package net announces every call as one that may block. In a process that was idle, that wakes the
// runtime's monitor thread, which costs about as much as relaying one event of a stream. These sockets
// never block: the waiting is still done by Go's poller, and deadlines and Close work as usual.
package rawtcp

import (
	"io"
	"net"
	"os"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// maxTransfer keeps each call short, since the runtime cannot preempt it.
const maxTransfer = 256 << 10

// conn allows one Read and one Write at a time.
type conn struct {
	*net.TCPConn
	raw           syscall.RawConn
	receive, send transfer
}

// transfer is one direction's call. It is kept in the conn so that no call allocates a closure.
type transfer struct {
	trap, flags uintptr
	attempt     func(fd uintptr) bool

	data  []byte
	n     int
	errno syscall.Errno
}

// Wrap returns a faster view of a TCP connection, for one reader and one writer at a time.
// It returns any other connection as it is.
func Wrap(socket net.Conn) net.Conn {
	tcp, ok := socket.(*net.TCPConn)
	if !ok {
		return socket
	}
	raw, err := tcp.SyscallConn()
	if err != nil {
		return socket
	}
	c := &conn{TCPConn: tcp, raw: raw}
	c.receive = transfer{trap: unix.SYS_RECVFROM, attempt: c.receive.try}
	c.send = transfer{trap: unix.SYS_SENDTO, flags: unix.MSG_NOSIGNAL, attempt: c.send.try}
	return c
}

func (c *conn) Read(p []byte) (int, error) {
	if len(p) == 0 {
		return 0, nil
	}
	c.receive.data = p
	n, err := c.receive.result("read", c.raw.Read(c.receive.attempt))
	if n == 0 && err == nil {
		return 0, io.EOF
	}
	return n, err
}

func (c *conn) Write(p []byte) (written int, err error) {
	for written < len(p) && err == nil {
		var n int
		c.send.data = p[written:]
		n, err = c.send.result("write", c.raw.Write(c.send.attempt))
		written += n
	}
	return written, err
}

// Quiet reports whether a socket has nothing to be read: no data, no end and no error.
func Quiet(fd int) bool {
	peek := transfer{trap: unix.SYS_RECVFROM, flags: unix.MSG_PEEK, data: make([]byte, 1)}
	return !peek.try(uintptr(fd))
}

// try reports false if the socket is not ready.
func (t *transfer) try(fd uintptr) bool {
	n, _, errno := unix.RawSyscall6(t.trap, fd, uintptr(unsafe.Pointer(&t.data[0])), uintptr(min(len(t.data), maxTransfer)), t.flags, 0, 0)
	t.n, t.errno = int(n), errno
	return errno != unix.EAGAIN
}

func (t *transfer) result(verb string, waiting error) (int, error) {
	t.data = nil
	switch {
	case waiting != nil:
		return 0, waiting
	case t.errno != 0:
		return 0, os.NewSyscallError(verb, t.errno)
	default:
		return t.n, nil
	}
}

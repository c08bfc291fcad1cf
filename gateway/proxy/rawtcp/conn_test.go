package rawtcp

import (
	"crypto/rand"
	"io"
	"net"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

func pair(t *testing.T) (near, far net.Conn) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer listener.Close()
	near, err = net.Dial("tcp", listener.Addr().String())
	require.NoError(t, err)
	far, err = listener.Accept()
	require.NoError(t, err)
	t.Cleanup(func() { _, _ = near.Close(), far.Close() })
	return Wrap(near), Wrap(far)
}

func TestMoreThanTheSocketsHoldArrivesWhole(t *testing.T) {
	near, far := pair(t)
	sent := make([]byte, 16<<20)
	_, _ = rand.Read(sent)
	go func() {
		defer near.Close()
		n, err := near.Write(sent)
		assert.NoError(t, err)
		assert.Equal(t, len(sent), n)
	}()
	received, err := io.ReadAll(far)
	require.NoError(t, err)
	assert.Equal(t, sent, received)
}

func TestFailuresAreThoseOfPackageNet(t *testing.T) {
	near, far := pair(t)
	read := func() error {
		_, err := near.Read(make([]byte, 1))
		return err
	}
	require.NoError(t, near.SetReadDeadline(time.Now().Add(time.Millisecond)))
	assert.ErrorIs(t, read(), os.ErrDeadlineExceeded)

	require.NoError(t, near.SetReadDeadline(time.Time{}))
	require.NoError(t, far.(*conn).SetLinger(0))
	require.NoError(t, far.Close())
	assert.ErrorIs(t, read(), unix.ECONNRESET)
	_, err := near.Write([]byte("x"))
	assert.ErrorIs(t, err, unix.EPIPE)

	require.NoError(t, near.Close())
	assert.ErrorIs(t, read(), net.ErrClosed)
}

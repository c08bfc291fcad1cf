package store

import (
	"bytes"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.etcd.io/bbolt"
	"golang.org/x/sys/unix"

	"github.com/weir/weir/controlplane/ledger"
	"github.com/weir/weir/controlplane/quota"
	"github.com/weir/weir/testenv/need"
)

const restore = "restore it from a backup"

// used returns the contents of a store with 1,000 customers, up to its last page.
func used(t *testing.T) (data []byte, pageSize int) {
	t.Helper()
	dir := t.TempDir()
	f := open(t, dir)
	mustLease(t, f, quota.Lease{Key: chatCap, Holder: 1, Used: 5000})
	mustRecord(t, f, customers(january, 1000)...)
	require.NoError(t, f.view(func(tx *bbolt.Tx) error {
		data = contents(t, dir)[:tx.Size()]
		return nil
	}))
	return data, f.db.Info().PageSize
}

func TestNewStoreIsPrivateAndIgnoresAHalfMadeOne(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, fileName+".new"), []byte("half"), 0o644))
	info, err := open(t, dir).file.Stat()
	require.NoError(t, err)
	assert.EqualValues(t, 0o600, info.Mode())
	assert.NoFileExists(t, filepath.Join(dir, fileName+".new"))
}

func TestFileThatIsNoWholeStoreIsRefusedAndLeftAlone(t *testing.T) {
	whole, pageSize := used(t)
	for name, data := range map[string][]byte{
		"empty":          {},
		"text":           bytes.Repeat([]byte("not a store\n"), 2000),
		"a few bytes":    whole[:100],
		"only its heads": whole[:2*pageSize],
		"half":           whole[:len(whole)/2],
		"a byte short":   whole[:len(whole)-1],
		"zeroed":         append(bytes.Clone(whole[:2*pageSize]), make([]byte, len(whole))...),
		"a name changed": bytes.ReplaceAll(whole, []byte("customer-512"), []byte("customer-51x")),
	} {
		dir := folderWith(t, data)
		for range 2 { // The first attempt must not leave it locked.
			_, err := Open(dir)
			assert.ErrorContains(t, err, restore, name)
		}
		assert.True(t, bytes.Equal(data, contents(t, dir)), name)
	}
}

func TestAnyOverwrittenPageIsNoticedOrHarmless(t *testing.T) {
	whole, pageSize := used(t)
	want := mustQuery(t, open(t, folderWith(t, whole)), allTime(ledger.Customer))
	noise, noticed := rand.NewChaCha8([32]byte{}), 0
	for start := 2 * pageSize; start < len(whole); start += pageSize {
		for _, intact := range []int{0, 16, 1000} { // A page's header has 16 bytes.
			data := bytes.Clone(whole)
			_, _ = noise.Read(data[start+intact : start+pageSize])
			dir := folderWith(t, data)
			f, err := Open(dir)
			if err != nil {
				noticed++
				require.ErrorContains(t, err, restore)
				require.True(t, bytes.Equal(data, contents(t, dir)))
				continue
			}
			require.Equal(t, want, mustQuery(t, f, allTime(ledger.Customer)))
			grants, err := f.Lease(t.Context(), []quota.Lease{{Key: chatCap, Holder: 2}})
			require.NoError(t, f.Close())
			if err != nil { // Only a write uses the list of free pages.
				require.ErrorContains(t, err, restore)
				require.True(t, bytes.Equal(data, contents(t, dir)))
				continue
			}
			require.EqualValues(t, 5000, grants[0].Others)
		}
	}
	assert.Positive(t, noticed)
}

func TestFileTruncatedInUseIsAnErrorAndNotACrash(t *testing.T) {
	whole, pageSize := used(t)
	for _, size := range []int{0, 2 * pageSize} {
		dir := folderWith(t, whole)
		f := open(t, dir)
		require.NoError(t, os.Truncate(f.path, int64(size)))
		for range 2 {
			_, err := f.Usage(t.Context(), allTime())
			assert.ErrorContains(t, err, restore)
			_, err = f.Lease(t.Context(), []quota.Lease{{Key: chatCap}})
			assert.ErrorContains(t, err, restore)
		}
		assert.NoError(t, f.Close())
		assert.Len(t, contents(t, dir), size)
	}
}

func TestNewerFormatIsRefusedAndLeftAlone(t *testing.T) {
	dir := t.TempDir()
	f := open(t, dir)
	require.NoError(t, f.db.Update(func(tx *bbolt.Tx) error { return tx.Bucket(metaBucket).Put(formatKey, []byte("99")) }))
	require.NoError(t, f.Close())
	before := contents(t, dir)
	for _, open := range []func(string) (*File, error){Open, OpenToRead} {
		_, err := open(dir)
		assert.ErrorContains(t, err, "it has format 99, and this weir reads up to 1; run the newer weir")
	}
	assert.Equal(t, before, contents(t, dir))
}

func TestSecondWeirIsRefused(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	first := open(t, dir)
	_, err := Open(dir)
	assert.ErrorContains(t, err, "another weir is using it")
	mustRecord(t, first, customers(january, 1)...)
}

func TestFullDiskIsExplainedAndLosesNothing(t *testing.T) {
	need.Root(t)
	dir := t.TempDir()
	require.NoError(t, unix.Mount("tmpfs", dir, "tmpfs", 0, "size=2m"))
	t.Cleanup(func() { assert.NoError(t, unix.Unmount(dir, unix.MNT_DETACH)) })
	filler := filepath.Join(dir, "filler")
	require.NoError(t, os.WriteFile(filler, make([]byte, 2<<20), 0o600))
	_, err := Open(dir)
	assert.ErrorContains(t, err, "the disk is full, so free some space")
	assert.NoFileExists(t, filepath.Join(dir, fileName))

	require.NoError(t, os.Truncate(filler, 2<<20-200<<10))
	f, entries := open(t, dir), customers(january, 5000)
	durable, err := f.Record(t.Context(), entries)
	assert.ErrorContains(t, err, "the disk is full, so free some space")
	require.NoError(t, f.Close())
	f = open(t, dir)
	assert.EqualValues(t, durable, mustQuery(t, f, allTime())[0].Requests)
	_, err = f.Record(t.Context(), entries[durable:])
	require.Error(t, err)

	require.NoError(t, os.Remove(filler))
	durable = int(mustQuery(t, f, allTime())[0].Requests)
	mustRecord(t, f, entries[durable:]...)
	assert.Len(t, mustQuery(t, f, allTime(ledger.Customer)), len(entries))
	assert.EqualValues(t, len(entries), mustQuery(t, f, allTime())[0].Requests)
}

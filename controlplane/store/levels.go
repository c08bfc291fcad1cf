package store

import (
	"context"
	"encoding/binary"
	"time"

	"go.etcd.io/bbolt"

	"github.com/weir/weir/controlplane/policy"
	"github.com/weir/weir/controlplane/quota"
)

var savedAtKey = []byte("levels saved at")

// SaveLevels implements admission.Store.
func (f *File) SaveLevels(ctx context.Context, at time.Time, levels []quota.Level) error {
	return f.updateInBackground(ctx, func(tx *bbolt.Tx) error {
		if err := tx.DeleteBucket(levelsBucket); err != nil {
			return err
		}
		bucket, err := tx.CreateBucket(levelsBucket)
		if err != nil {
			return err
		}
		for i := range levels {
			if err := put(bucket, binary.BigEndian.AppendUint32(nil, uint32(i)), encodeLevel(&levels[i])); err != nil {
				return err
			}
		}
		return put(tx.Bucket(metaBucket), savedAtKey, appendNumbers(nil, at.Unix(), int64(at.Nanosecond())))
	})
}

// LoadLevels implements admission.Store. The time is zero if none were ever saved.
func (f *File) LoadLevels(context.Context) (at time.Time, levels []quota.Level, err error) {
	err = f.view(func(tx *bbolt.Tx) error {
		value, err := get(tx.Bucket(metaBucket), savedAtKey)
		if value == nil {
			return err
		}
		var n [2]int64
		readNumbers(value, n[:])
		at = time.Unix(n[0], n[1])
		return span{bucket: levelsBucket}.each(tx, func(_, value []byte) error {
			if level, known := decodeLevel(value); known {
				levels = append(levels, level)
			}
			return nil
		})
	})
	return at, levels, err
}

func encodeLevel(l *quota.Level) []byte {
	value := appendNames(appendOwner(nil, l.Owner), l.Resource.String(), l.Algorithm.String())
	return appendNumbers(value, int64(l.Period), l.Owed, int64(l.FullIn))
}

// decodeLevel does not know a kind of limit that a later release has added. No policy here has one.
func decodeLevel(value []byte) (l quota.Level, known bool) {
	var resource, algorithm string
	var n [3]int64
	l.Owner, value = readOwner(value)
	readNumbers(readNames(value, &resource, &algorithm), n[:])
	l.Resource, l.Algorithm = named(resource, policy.Resources), named(algorithm, policy.Algorithms)
	l.Period, l.Owed, l.FullIn = time.Duration(n[0]), n[1], time.Duration(n[2])
	return l, l.Resource < policy.Resources && l.Algorithm < policy.Algorithms
}

// named returns the constant that has a name in the policy, or end.
func named[T interface {
	~uint8
	String() string
}](name string, end T) (value T) {
	for value < end && value.String() != name {
		value++
	}
	return value
}

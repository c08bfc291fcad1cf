package loader

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"unsafe"

	"github.com/cilium/ebpf"

	"github.com/weir/weir/dataplane"
)

const (
	tableLevels = int(bpfTableTABLE_LEVELS)
	maxProbes   = int(bpfTableTABLE_MAX_PROBES)
	// cellsPerPrefix keeps most prefixes in the first cell that the program tries.
	cellsPerPrefix = 3
)

var proxyOwner = bpfOwner{Generation: uint32(bpfOwnerlessOWNERLESS_PROXY)}

// newSourceTable builds the table that find_source in bpf/identify.h searches.
func (m *kernelMaps) newSourceTable(tenants []tenant, proxies []netip.Prefix) (*ebpf.Map, error) {
	sources, err := collectSources(tenants, proxies)
	if err != nil {
		return nil, err
	}
	cells := sources.layOut()
	spec := m.tableSpec.Copy()
	spec.Name, spec.MaxEntries = "source_table", uint32(len(cells))
	table, err := ebpf.NewMap(spec)
	if err != nil {
		return nil, fmt.Errorf("make a table for %d sources: %w", len(sources.owners), err)
	}
	mapped, unmap, err := mapArray[bpfPrefix](table)
	copy(mapped, cells)
	if err := errors.Join(err, unmap()); err != nil {
		return nil, errors.Join(err, table.Close())
	}
	return table, nil
}

// sourceSet is prefixes and their owners.
type sourceSet struct {
	owners map[netip.Prefix]bpfOwner
	// lengths are the prefix lengths in use, sorted, for IPv4 and for IPv6.
	lengths [2][]int
}

func family(prefix netip.Prefix) int {
	if prefix.Addr().Is4() {
		return 0
	}
	return 1
}

func collectSources(tenants []tenant, proxies []netip.Prefix) (*sourceSet, error) {
	exempt := &sourceSet{owners: map[netip.Prefix]bpfOwner{}}
	all := &sourceSet{owners: make(map[netip.Prefix]bpfOwner, len(tenants))}
	for _, proxy := range proxies {
		if !proxy.IsValid() {
			return nil, errors.New("a proxy's address is not a valid prefix")
		}
		exempt.add(dataplane.OnWire(proxy), proxyOwner)
		all.add(dataplane.OnWire(proxy), proxyOwner)
	}
	for _, t := range tenants {
		for _, source := range t.Sources {
			if !source.IsValid() {
				return nil, fmt.Errorf("a source of tenant %q is not a valid prefix", t.Name)
			}
			source = dataplane.OnWire(source)
			if exempt.covering(source) == proxyOwner {
				continue // A proxy is charged to nobody, even where a tenant names it more exactly.
			}
			if other, ok := all.owners[source]; ok && other != t.owner {
				return nil, fmt.Errorf("source %s of tenant %q is also another tenant's; give it to one", source, t.Name)
			}
			all.add(source, t.owner)
		}
	}
	return all, nil
}

func (s *sourceSet) add(prefix netip.Prefix, owner bpfOwner) {
	s.owners[prefix] = owner
	lengths := &s.lengths[family(prefix)]
	if at, found := slices.BinarySearch(*lengths, prefix.Bits()); !found {
		*lengths = slices.Insert(*lengths, at, prefix.Bits())
	}
}

func shorten(prefix netip.Prefix, bits int) netip.Prefix {
	return netip.PrefixFrom(prefix.Addr(), bits).Masked()
}

// covering returns the owner of the longest source that covers all of prefix, or zero.
func (s *sourceSet) covering(prefix netip.Prefix) bpfOwner {
	for _, bits := range slices.Backward(s.lengths[family(prefix)]) {
		if bits <= prefix.Bits() {
			if owner, ok := s.owners[shorten(prefix, bits)]; ok {
				return owner
			}
		}
	}
	return bpfOwner{}
}

// searchTree is a balanced binary tree of prefix lengths. A level's id is its index.
type searchTree struct {
	levels [tableLevels]bpfLevel
	bits   [tableLevels]int
	lastID uint32
}

func rootID(family int) uint32 { return uint32(bpfTableTABLE_ROOT_IPV4) + uint32(family) }

// grow puts the middle length at id, and the others below it.
func (t *searchTree) grow(id uint32, lengths []int, ones netip.Addr) {
	middle := len(lengths) / 2
	t.bits[id] = lengths[middle]
	t.levels[id].Mask = addressWords(netip.PrefixFrom(ones, lengths[middle]).Masked().Addr())
	child := func(lengths []int) uint32 {
		if len(lengths) == 0 {
			return 0
		}
		t.lastID++
		id := t.lastID
		t.grow(id, lengths, ones)
		return id
	}
	t.levels[id].Shorter = child(lengths[:middle])
	t.levels[id].Longer = child(lengths[middle+1:])
}

func (s *sourceSet) searchTree() *searchTree {
	tree := &searchTree{lastID: uint32(bpfTableTABLE_ROOT_IPV6)}
	for family, ones := range [...]string{"255.255.255.255", "ffff:ffff:ffff:ffff:ffff:ffff:ffff:ffff"} {
		if len(s.lengths[family]) > 0 {
			tree.grow(rootID(family), s.lengths[family], netip.MustParseAddr(ones))
		}
	}
	return tree
}

// entries returns every source, and a marker wherever the search must turn to longer prefixes to reach one.
func (s *sourceSet) entries(tree *searchTree) []bpfPrefix {
	entries := make([]bpfPrefix, 0, len(s.owners))
	markers := map[netip.Prefix]uint32{}
	levelOf := func(source netip.Prefix, turn func(id uint32)) uint32 {
		id := rootID(family(source))
		for tree.bits[id] != source.Bits() {
			if tree.bits[id] > source.Bits() {
				id = tree.levels[id].Shorter
				continue
			}
			turn(id)
			id = tree.levels[id].Longer
		}
		return id
	}
	for source := range s.owners {
		levelOf(source, func(id uint32) { markers[shorten(source, tree.bits[id])] = id })
	}
	for marker, id := range markers {
		entries = append(entries, bpfPrefix{Address: addressWords(marker.Addr()), Owner: s.covering(marker), Level: id, HasLonger: 1})
	}
	for source, owner := range s.owners {
		if _, isMarker := markers[source]; !isMarker {
			entries = append(entries, bpfPrefix{Address: addressWords(source.Addr()), Owner: owner, Level: levelOf(source, func(uint32) {})})
		}
	}
	return entries
}

// layOut returns the cells of the table: the levels, then the hashed prefixes.
func (s *sourceSet) layOut() []bpfPrefix {
	tree := s.searchTree()
	entries := s.entries(tree)
	for homes := cellsPerPrefix*len(entries) + 1; ; homes += homes / 4 {
		cells := make([]bpfPrefix, tableLevels+homes+maxProbes)
		if !scatter(cells[tableLevels:], entries, uint64(homes)) {
			continue
		}
		for id, level := range tree.levels {
			if id > int(bpfTableTABLE_ROOT_IPV6) || id > 0 && len(s.lengths[id-1]) > 0 {
				level.HomeCells = uint64(homes)
				*(*bpfLevel)(unsafe.Pointer(&cells[id])) = level
			}
		}
		return cells
	}
}

// scatter reports whether each entry found a cell within the program's reach of its home.
func scatter(cells, entries []bpfPrefix, homes uint64) bool {
	for _, entry := range entries {
		home := (mix(mix(entry.Address[0]+uint64(entry.Level))^entry.Address[1]) >> 32) * homes >> 32
		reach := cells[home:][:maxProbes]
		free := slices.IndexFunc(reach, func(cell bpfPrefix) bool { return cell.Level == 0 })
		if free < 0 {
			return false
		}
		reach[free] = entry
	}
	return true
}

// mix is the twin of the one in bpf/common.h.
func mix(x uint64) uint64 {
	const goldenRatio = 0x9e3779b97f4a7c15
	x = (x ^ x>>32) * goldenRatio
	return (x ^ x>>32) * goldenRatio
}

// addressWords is an address as the program holds it: in network order, IPv4 in its mapped form.
func addressWords(addr netip.Addr) [2]uint64 {
	bytes := addr.As16()
	return [2]uint64{binary.NativeEndian.Uint64(bytes[:8]), binary.NativeEndian.Uint64(bytes[8:])}
}

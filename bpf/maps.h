/* The state that the program shares with the loader. It outlives both, so a change to the meaning
 * of any field here needs a new layoutVersion in loader/maps.go. */
#pragma once

#include "common.h"

/* Ordered so that all counts for an open connection share a cache line. */
enum verdict {
	VERDICT_PASS,
	VERDICT_DROP_HOLD,
	VERDICT_DROP_REQUESTS,
	VERDICT_DROP_BYTES,
	VERDICT_DROP_CONNECTIONS,
	VERDICTS,
};

enum meter { METER_BYTES, METER_REQUESTS, METER_CONNECTIONS, METERS };

enum flag {
	FLAG_OBSERVE = 1,	 /* count drops, but pass */
	FLAG_SOURCES_SHARED = 2, /* a hold applies to bound flows only */
	FLAG_FINE_CLOCK = 4,	 /* a burst is too short for the coarse clock */
};

struct count {
	__u64 packets, bytes;
};

/* bucket.h explains the units. */
struct rate {
	__u64 price;
	__u64 burst_ticks;
};

struct bucket {
	__u64 full_at_ticks;
	struct rate rate;
};

/* One tenant, in three cache lines. A packet of an open connection is judged by the first and
 * counted in the second, so a flood of refusals never takes the first from another CPU. */
struct slot {
	__u32 generation; /* grows each time the slot is given out */
	__u32 flags;
	__u64 held_until_ns;
	struct bucket bytes, requests;

	struct count counts[VERDICTS];
	struct bucket connections;
	__u8 identity[24]; /* a digest of the tenant's name; zero in a free slot */
};
_Static_assert(sizeof(struct slot) == 3 * 64, "slots must not share cache lines");

/* A reference to a slot, which lapses when the slot is given to another tenant. */
struct owner {
	__u32 slot, generation;
};

/* The owner.generation of a source that has no slot. */
enum ownerless { OWNERLESS_UNKNOWN = 0, OWNERLESS_PROXY = 0xffffffff };

/* Addresses and ports are in network order, IPv4 addresses in their IPv6-mapped form. */
struct flow {
	__u64 client[2], server[2];
	__be16 client_port, server_port;
	__u32 is_ipv6;
};

/* What the program has seen of a bound flow. */
enum seen {
	SEEN_SEQUENCE = 1, /* binding.sequence is set */
	SEEN_INSIDE = 2,   /* a packet inside the window, since the latest bind */
	SEEN_OUTSIDE = 4,  /* a packet outside it, since the latest bind */
};

struct binding {
	struct owner owner;
	__u64 generation;
	__u64 expires_ns; /* a SYN sets it to zero */
	__u32 sequence;
	__u8 seen;
	bool spared;
};

/* The table of sources starts with its levels, and goes on with a hash table of prefixes. */
enum table {
	TABLE_ROOT_IPV4 = 1,
	TABLE_ROOT_IPV6 = 2,
	TABLE_MAX_PROBES = 32,
	TABLE_LEVELS = 256,
};

/* One prefix length in use: a node of a binary search tree. */
struct level {
	__u64 mask[2];
	__u64 home_cells;      /* how many cells a hash may point at; zero in an unused root */
	__u32 shorter, longer; /* the next level, or zero */
};

struct prefix {
	__u64 address[2];
	struct owner owner; /* of the longest source that covers this prefix */
	__u32 level;	    /* zero in an empty cell */
	__u32 has_longer;
};
_Static_assert(sizeof(struct level) == sizeof(struct prefix), "they share an array");

#define STRANGER_SETS 16384
#define STRANGER_WAYS 4

/* An unknown source that was charged lately. */
struct stranger {
	__u64 source;
	__u64 full_at_ticks[METERS];
};

struct stranger_set {
	struct stranger ways[STRANGER_WAYS];
};

struct settings {
	__u64 stranger_seed;
	__u32 unknown_flags;
	__u32 has_bindings; /* spares a host with no gateway the look into `bindings` */
	struct rate unknown[METERS];
	__u64 ports[65536 / 64]; /* one bit for each protected port */
};

struct totals {
	struct count unknown[VERDICTS];
	struct count malformed;
};

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct settings);
} settings SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE);
	__uint(max_entries, 1); /* the loader sets it */
	__type(key, __u32);
	__type(value, struct slot);
} slots SEC(".maps");

/* Only the loader adds and removes entries, so no packet allocates. */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, 1); /* the loader sets it */
	__type(key, struct flow);
	__type(value, struct binding);
} bindings SEC(".maps");

/* Holds the current table of sources, which never changes: the loader swaps in a new one. */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY_OF_MAPS);
	__uint(max_entries, 1);
	__type(key, __u32);
	__array(values, struct {
		__uint(type, BPF_MAP_TYPE_ARRAY);
		__uint(map_flags, BPF_F_MMAPABLE | BPF_F_INNER_MAP);
		__uint(max_entries, 1);
		__uint(key_size, sizeof(__u32));
		__uint(value_size, sizeof(struct prefix));
	});
} sources SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE);
	__uint(max_entries, STRANGER_SETS);
	__type(key, __u32);
	__type(value, struct stranger_set);
} strangers SEC(".maps");

/* Traffic that is no tenant's. */
struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct totals);
} totals SEC(".maps");

static __always_inline void *entry(void *array, __u32 index)
{
	return bpf_map_lookup_elem(array, &index);
}

/* Buckets for unknown sources, in a cache of fixed size.
 *
 * No two sources share a bucket, and a source that is not in the cache starts full. So a flood of
 * new sources can make the cache forget, but can never make it refuse a quiet one. It forgets who
 * owes least, which keeps the heavy senders in. */
#pragma once

#include "bucket.h"

static __always_inline __s64 largest_debt(const struct stranger *stranger, __u64 now_ticks)
{
	__s64 largest = 0;

	for (int meter = 0; meter < METERS; meter++) {
		__s64 owed = READ_ONCE(stranger->full_at_ticks[meter]) - now_ticks;
		if (owed > largest)
			largest = owed;
	}
	return largest;
}

/* admit_stranger gives the source a way of the set, and returns which. */
__noinline int admit_stranger(struct stranger_set *set, __u64 source, __u64 now_ticks)
{
	if (!set)
		return 0;

	__u64 least = ~0ULL;
	__u32 victim = 0;
	for (int way = 0; way < STRANGER_WAYS; way++) {
		__u64 debt = largest_debt(&set->ways[way], now_ticks);
		if (debt < least) {
			least = debt;
			victim = way;
		}
	}

	/* Two CPUs may pick one victim. The loser's packet is then charged to the winner: one packet. */
	struct stranger *stranger = &set->ways[victim];
	for (int meter = 0; meter < METERS; meter++)
		WRITE_ONCE(stranger->full_at_ticks[meter], now_ticks);
	WRITE_ONCE(stranger->source, source);
	return victim;
}

static __always_inline struct stranger *find_stranger(const struct settings *config, const struct flow *flow,
						      __u64 now_ns)
{
	/* The /64, or the mapped /32, which read as a /64 lies in the reserved ::/8. */
	__u64 source = flow->is_ipv6 ? flow->client[0] : flow->client[1];
	struct stranger_set *set = entry(&strangers, (mix(source ^ config->stranger_seed) >> 32) % STRANGER_SETS);

	if (!set)
		return NULL;
	for (int way = 0; way < STRANGER_WAYS; way++)
		if (READ_ONCE(set->ways[way].source) == source)
			return &set->ways[way];

	__u64 way = admit_stranger(set, source, now_ns * UNIT_TICKS_PER_NS);
	return &set->ways[way % STRANGER_WAYS];
}

static __always_inline enum verdict charge_stranger(const struct settings *config, const struct packet *pkt,
						    __u64 now_ns)
{
	const struct rate *rates = config->unknown;
	bool is_limited = (pkt->is_syn && rates[METER_CONNECTIONS].price) ||
			  (pkt->starts_request && rates[METER_REQUESTS].price) ||
			  (pkt->has_payload && rates[METER_BYTES].price);
	struct stranger *stranger = is_limited ? find_stranger(config, &pkt->flow, now_ns) : NULL;

	if (!stranger)
		return VERDICT_PASS;

	__u64 *words = stranger->full_at_ticks;
	return charge(pkt, (struct meter_ref){&words[METER_CONNECTIONS], &rates[METER_CONNECTIONS]},
		      (struct meter_ref){&words[METER_REQUESTS], &rates[METER_REQUESTS]},
		      (struct meter_ref){&words[METER_BYTES], &rates[METER_BYTES]}, now_ns);
}

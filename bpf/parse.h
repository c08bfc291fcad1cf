/* From a frame to the few facts that decide its verdict. */
#pragma once

#include <linux/if_ether.h>
#include <linux/in.h>
#include <linux/in6.h>
#include <linux/ip.h>
#include <linux/ipv6.h>
#include <linux/tcp.h>
#include <linux/udp.h>

#include "maps.h"

#define MAX_VLAN_TAGS 2
#define MAX_EXTENSION_HEADERS 12
/* Past the longest chain of headers, and within what the verifier lets a packet pointer add. */
#define MAX_OFFSET 0x7fff

#define IPV4_MORE_FRAGMENTS 0x2000
#define IPV4_FRAGMENT_OFFSET 0x1fff
#define IPV6_MORE_FRAGMENTS 0x0001
#define IPV6_FRAGMENT_OFFSET 0xfff8

enum parsed { PARSED_OK, PARSED_NOT_OURS, PARSED_MALFORMED };

struct packet {
	struct flow flow;
	__u32 sequence;
	__u32 ip_len;
	bool is_tcp, is_syn, has_payload, starts_request;
};

/* How far the parser has come. It has no padding, which older verifiers refuse as uninitialised. */
struct cursor {
	__u32 ip_offset, offset;
	__u32 protocol;
	__u32 more_fragments;
};

/* load copies a header, also from beyond the first buffer of a frame. len is a constant multiple of 4. */
static __always_inline bool load(struct xdp_md *ctx, __u32 offset, void *header, __u32 len)
{
	typedef __u32 __attribute__((may_alias)) word;
	__u64 bounded = offset;

	barrier_var(bounded); /* The verifier must see the check on the very register that is added. */
	if (bounded > MAX_OFFSET)
		return false;

	const word *from = (void *)(long)ctx->data + bounded;
	if (unlikely((void *)from + len > (void *)(long)ctx->data_end))
		return bpf_xdp_load_bytes(ctx, offset, header, len) == 0;
#pragma unroll
	for (__u32 i = 0; i < len / 4; i++)
		((word *)header)[i] = READ_ONCE(from[i]);
	return true;
}

static __always_inline __u64 map_ipv4(__be32 address)
{
	return (__u64)address << 32 | 0xffff0000;
}

static __always_inline enum parsed parse_ipv4(struct xdp_md *ctx, struct cursor *at, struct packet *pkt)
{
	struct iphdr ip;

	if (!load(ctx, at->offset, &ip, sizeof(ip)) || ip.version != 4 || ip.ihl < 5)
		return PARSED_MALFORMED;
	if (ip.frag_off & bpf_htons(IPV4_FRAGMENT_OFFSET))
		return PARSED_NOT_OURS;

	pkt->flow.client[1] = map_ipv4(ip.saddr);
	pkt->flow.server[1] = map_ipv4(ip.daddr);
	pkt->ip_len = bpf_ntohs(ip.tot_len);
	at->offset += ip.ihl * 4;
	at->protocol = ip.protocol;
	at->more_fragments = ip.frag_off & bpf_htons(IPV4_MORE_FRAGMENTS);
	return PARSED_OK;
}

static __always_inline bool is_extension(__u32 protocol)
{
	return protocol == IPPROTO_HOPOPTS || protocol == IPPROTO_ROUTING || protocol == IPPROTO_FRAGMENT ||
	       protocol == IPPROTO_AH || protocol == IPPROTO_DSTOPTS;
}

/* Global, like each function that is not inlined, so that it is verified once and not for each path to it. */
__noinline int skip_extension(struct xdp_md *ctx, struct cursor *at)
{
	struct {
		__u8 next, len;
		__be16 fragment;
	} __attribute__((aligned(4))) header;

	if (!at || !load(ctx, at->offset, &header, sizeof(header)))
		return PARSED_MALFORMED;

	if (at->protocol == IPPROTO_FRAGMENT) {
		if (header.fragment & bpf_htons(IPV6_FRAGMENT_OFFSET))
			return PARSED_NOT_OURS;
		at->more_fragments = header.fragment & bpf_htons(IPV6_MORE_FRAGMENTS);
		at->offset += 8;
	} else {
		at->offset += 8 + header.len * (at->protocol == IPPROTO_AH ? 4 : 8);
	}
	at->protocol = header.next;
	return PARSED_OK;
}

static __always_inline enum parsed parse_ipv6(struct xdp_md *ctx, struct cursor *at, struct packet *pkt)
{
	struct ipv6hdr ip __attribute__((aligned(8)));

	if (!load(ctx, at->offset, &ip, sizeof(ip)) || ip.version != 6)
		return PARSED_MALFORMED;

	const __be32 *client = ip.saddr.in6_u.u6_addr32, *server = ip.daddr.in6_u.u6_addr32;
	for (int i = 0; i < 2; i++) {
		pkt->flow.client[i] = (__u64)client[2 * i + 1] << 32 | client[2 * i];
		pkt->flow.server[i] = (__u64)server[2 * i + 1] << 32 | server[2 * i];
	}
	pkt->flow.is_ipv6 = true;
	pkt->ip_len = ip.payload_len ? sizeof(ip) + bpf_ntohs(ip.payload_len) : 0;
	at->offset += sizeof(ip);
	at->protocol = ip.nexthdr;

	for (int i = 0; is_extension(at->protocol); i++) {
		enum parsed parsed = i < MAX_EXTENSION_HEADERS ? skip_extension(ctx, at) : PARSED_MALFORMED;
		if (parsed != PARSED_OK)
			return parsed;
	}
	return PARSED_OK;
}

static __always_inline enum parsed parse_network(struct xdp_md *ctx, struct cursor *at, struct packet *pkt)
{
	/* The last four bytes of an Ethernet header, or of the tag that follows it. */
	struct {
		__be16 before, type;
	} __attribute__((aligned(4))) tail;

#pragma unroll
	for (int tags = 0; tags <= MAX_VLAN_TAGS; tags++) {
		at->ip_offset = at->offset = ETH_HLEN + tags * sizeof(tail);
		if (!load(ctx, at->offset - sizeof(tail), &tail, sizeof(tail)))
			return PARSED_MALFORMED;
		if (likely(tail.type != bpf_htons(ETH_P_8021Q) && tail.type != bpf_htons(ETH_P_8021AD)))
			break;
	}
	if (tail.type == bpf_htons(ETH_P_IP))
		return parse_ipv4(ctx, at, pkt);
	if (tail.type == bpf_htons(ETH_P_IPV6))
		return parse_ipv6(ctx, at, pkt);
	return PARSED_NOT_OURS;
}

/* parse_ports reads no more than it takes to know whether the packet is for a protected port. */
static __always_inline enum parsed parse_ports(struct xdp_md *ctx, const struct settings *config,
					       struct cursor *at, struct packet *pkt)
{
	enum parsed parsed = parse_network(ctx, at, pkt);

	if (parsed != PARSED_OK)
		return parsed;
	if (at->protocol != IPPROTO_TCP && at->protocol != IPPROTO_UDP)
		return PARSED_NOT_OURS;

	__be16 ports[2] __attribute__((aligned(4)));
	if (!load(ctx, at->offset, ports, sizeof(ports)))
		return PARSED_MALFORMED;
	pkt->flow.client_port = ports[0];
	pkt->flow.server_port = ports[1];

	__u16 port = bpf_ntohs(ports[1]);
	return config->ports[port / 64] >> port % 64 & 1 ? PARSED_OK : PARSED_NOT_OURS;
}

/* Whether the little-endian word starts with a literal of up to 8 characters. It folds to one comparison. */
#define STARTS_WITH(word, text) starts_with(word, text, sizeof(text) - 1)

static __always_inline bool starts_with(__u64 word, const char *text, const int len)
{
	__u64 want = 0;

#pragma unroll
	for (int i = 0; i < len; i++)
		want |= (__u64)text[i] << 8 * i;
	return (word & ~0ULL >> (64 - 8 * len)) == want;
}

static __always_inline bool starts_request(struct xdp_md *ctx, __u32 offset)
{
	__u32 halves[2];

	if (!load(ctx, offset, halves, sizeof(halves)))
		return false;

	__u64 word = (__u64)halves[1] << 32 | halves[0];
	return STARTS_WITH(word, "POST ") || STARTS_WITH(word, "GET ") || STARTS_WITH(word, "PUT ") ||
	       STARTS_WITH(word, "HEAD ") || STARTS_WITH(word, "DELETE ") || STARTS_WITH(word, "PATCH ") ||
	       STARTS_WITH(word, "OPTIONS ") || STARTS_WITH(word, "CONNECT ") || STARTS_WITH(word, "TRACE ");
}

/* len is what the IP header leaves for the segment. */
static __always_inline enum parsed parse_tcp(struct xdp_md *ctx, const struct cursor *at, __u32 len,
					     struct packet *pkt)
{
	struct tcphdr tcp;

	/* The stack would put a header that is split over fragments together again, so it must not pass
	 * for free. It may hide a SYN. */
	if (unlikely(len < sizeof(tcp) && at->more_fragments)) {
		pkt->is_syn = pkt->has_payload = true;
		return PARSED_OK;
	}
	if (len < sizeof(tcp) || !load(ctx, at->offset, &tcp, sizeof(tcp)))
		return PARSED_MALFORMED;

	__u32 header_len = tcp.doff * 4;
	if (header_len < sizeof(tcp) || (header_len > len && !at->more_fragments))
		return PARSED_MALFORMED;

	pkt->is_tcp = true;
	pkt->is_syn = tcp.syn;
	pkt->sequence = bpf_ntohl(tcp.seq);
	pkt->has_payload = len > header_len || at->more_fragments;
	pkt->starts_request = len >= header_len + sizeof(__u64) && starts_request(ctx, at->offset + header_len);
	return PARSED_OK;
}

/* parse_transport finishes what parse_ports began. */
static __always_inline enum parsed parse_transport(struct xdp_md *ctx, const struct cursor *at, struct packet *pkt)
{
	__u32 end = at->ip_offset + pkt->ip_len;

	if (unlikely(pkt->ip_len == 0)) {
		/* Segments merged past 64 KiB (BIG TCP) state no length. */
		end = bpf_xdp_get_buff_len(ctx);
		pkt->ip_len = end - at->ip_offset;
	} else if (unlikely(end > ctx->data_end - ctx->data) && end > bpf_xdp_get_buff_len(ctx)) {
		return PARSED_MALFORMED;
	}
	if (end < at->offset + sizeof(struct udphdr))
		return PARSED_MALFORMED;

	__u32 len = end - at->offset;
	if (at->protocol == IPPROTO_TCP)
		return parse_tcp(ctx, at, len, pkt);
	pkt->has_payload = len > sizeof(struct udphdr) || at->more_fragments;
	return PARSED_OK;
}

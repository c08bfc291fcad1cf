/* What every step needs. */
#pragma once

#include <stdbool.h>
#include <linux/bpf.h>
#include <bpf/bpf_endian.h>
#include <bpf/bpf_helpers.h>

/* For words that another CPU or the control plane may write at any moment. */
#define READ_ONCE(x) (*(const volatile typeof(x) *)&(x))
#define WRITE_ONCE(x, value) (*(volatile typeof(x) *)&(x) = (value))

#define likely(x) __builtin_expect(!!(x), 1)
#define unlikely(x) __builtin_expect(!!(x), 0)

/* mix makes the high half of its result depend on every bit of x. loader/sources.go has its twin. */
static __always_inline __u64 mix(__u64 x)
{
	const __u64 golden_ratio = 0x9e3779b97f4a7c15;

	x = (x ^ x >> 32) * golden_ratio;
	return (x ^ x >> 32) * golden_ratio;
}

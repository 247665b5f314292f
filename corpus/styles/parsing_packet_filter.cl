// Classifies IPv4 packets by their headers, and counts each class.
// launch: global 256; local 64
// arg frames: [16384] range 64 79 | [16384] | [16384] range 68 81
// arg flows: [1024] as uint
// arg counters: [5] fill 0
// arg proto: 70 | 6 | 72
// arg ports: 16384 18500 | 0 40000 | 18000 21000
typedef uchar u8;
typedef ushort u16;
typedef uint u32;

#define SNAPLEN 64
enum verdict { V_NOT_IP, V_BAD_LENGTH, V_OTHER_PROTO, V_DROP, V_PASS, V_MAX };

struct flow {
	u32 saddr, daddr;
	u16 sport, dport;
	u16 csum;
	u8 ttl, verdict;
};

static inline u16 get_be16(__global const u8 *p) { return upsample(p[0], p[1]); }
static inline u32 get_be32(__global const u8 *p) { return (u32)get_be16(p) << 16 | get_be16(p + 2); }

static enum verdict dissect(__global const u8 *ip, struct flow *f, u8 proto, ushort2 ports)
{
	u32 hlen = (ip[0] & 0xf) * 4, sum = 0;

	if (ip[0] >> 4 != 4)
		return V_NOT_IP;
	if (hlen < 20 || hlen + 8 > SNAPLEN)
		return V_BAD_LENGTH;
	for (u32 i = 0; i < hlen; i += 2)
		sum += get_be16(ip + i);
	while (sum >> 16)
		sum = (sum & 0xffff) + (sum >> 16);
	f->csum = ~sum;
	f->ttl = ip[8];
	f->saddr = get_be32(ip + 12);
	f->daddr = get_be32(ip + 16);
	if (ip[9] != proto)
		return V_OTHER_PROTO;
	f->sport = get_be16(ip + hlen);
	f->dport = get_be16(ip + hlen + 2);
	return f->dport >= ports.x && f->dport <= ports.y ? V_PASS : V_DROP;
}

__kernel void classify(__global const uchar *frames, __global struct flow *flows, __global uint *counters,
		       uchar proto, ushort2 ports)
{
	__local u32 seen[V_MAX];
	u32 lid = get_local_id(0);
	struct flow f = { 0 };

	if (lid < V_MAX)
		seen[lid] = 0;
	barrier(CLK_LOCAL_MEM_FENCE);
	f.verdict = dissect(frames + get_global_id(0) * SNAPLEN, &f, proto, ports);
	flows[get_global_id(0)] = f;
	atomic_inc(&seen[f.verdict]);
	barrier(CLK_LOCAL_MEM_FENCE);
	if (lid < V_MAX && seen[lid])
		atomic_add(&counters[lid], seen[lid]);
}

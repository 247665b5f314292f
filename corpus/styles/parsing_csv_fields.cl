// Finds the fields of CSV records with a state machine that knows quotes.
// launch: global 128; local 64
// arg buf: [4096] range 32 46 | [4096] range 34 37 | [4096] range 9 44
// arg spans: [1536] as ushort
// arg nfields: [128]
// arg delim: 44 | 36 | 9
#define RECORD_LEN 32
#define MAX_FIELDS 6

enum { FIELD_START, UNQUOTED, QUOTED, QUOTE_SEEN };
struct span { ushort begin, len; };

__kernel void csv_split(__global const char *buf, __global struct span *spans, __global int *nfields, char delim)
{
	int rec = get_global_id(0);
	__global const char *line = &buf[rec * RECORD_LEN];
	int state = FIELD_START, n = 0, begin = 0;

	spans += rec * MAX_FIELDS;
	for (int i = 0; i <= RECORD_LEN && n < MAX_FIELDS; i++) {
		char c = i < RECORD_LEN ? line[i] : '\n';

		switch (state) {
		case FIELD_START:
			if (c == ' ')
				continue;
			begin = i;
			if (c == '"') {
				state = QUOTED;
				continue;
			}
			state = UNQUOTED;
			break;
		case QUOTED:
			if (c == '"')
				state = QUOTE_SEEN;
			continue;
		case QUOTE_SEEN:
			state = c == '"' ? QUOTED : UNQUOTED;
			break;
		}
		if (c == delim || c == '\n') {
			spans[n].begin = begin;
			spans[n++].len = i - begin;
			state = FIELD_START;
			if (c == '\n')
				break;
		}
	}
	nfields[rec] = state == QUOTED ? -1 : n;
}

/* A stand-in for NCCL, with the stand-in for the driver. It joins two ranks that are threads, and sums `float`s. */

#include <pthread.h>
#include <stdio.h>
#include <string.h>

enum { OK = 0, INVALID_ARGUMENT = 4, SUM = 0, UINT8 = 1, FLOAT32 = 7, RANKS = 2 };

typedef struct { char bytes[128]; } UniqueId;

/* What a rank sends to each other, and where it receives. A communicator points to its own. */
static struct Rank { const void *from[RANKS]; void *to[RANKS]; size_t sent[RANKS], received[RANKS]; } ranks[RANKS];
static pthread_barrier_t barrier;

__attribute__((constructor)) static void start(void) { pthread_barrier_init(&barrier, NULL, RANKS); }

static int met(void) { return pthread_barrier_wait(&barrier), OK; }

const char *ncclGetErrorString(int code) { return "invalid argument"; }
int ncclGetUniqueId(UniqueId *id) { return memset(id, 7, sizeof *id), OK; }
int ncclCommInitRank(struct Rank **own, int count, UniqueId id, int rank) {
    return *own = &ranks[rank], count == RANKS && id.bytes[0] == 7 && id.bytes[127] == 7 ? met() : INVALID_ARGUMENT;
}
int ncclCommDestroy(struct Rank *own) { return OK; }

static int sum(const char *name, const float *from, float *to, size_t first, size_t count, struct Rank *own) {
    fprintf(stderr, "nccl: %s\n", name);
    own->from[0] = from, met();
    for (size_t at = 0; at < count; at++)
        to[at] = ((const float *)ranks[0].from[0])[first + at] + ((const float *)ranks[1].from[0])[first + at];
    return met();
}

int ncclAllReduce(const float *from, float *to, size_t count, int type, int op, struct Rank *own) {
    return type == FLOAT32 && op == SUM ? sum("all-reduce", from, to, 0, count, own) : INVALID_ARGUMENT;
}
int ncclReduceScatter(const float *from, float *to, size_t count, int type, int op, struct Rank *own) {
    return type == FLOAT32 && op == SUM ? sum("reduce-scatter", from, to, (own - ranks) * count, count, own) : INVALID_ARGUMENT;
}

int ncclAllGather(const char *from, char *to, size_t count, int type, struct Rank *own) {
    fprintf(stderr, "nccl: all-gather\n");
    own->from[0] = from, met();
    for (int peer = 0; peer < RANKS; peer++) memcpy(to + peer * count, ranks[peer].from[0], count);
    return met(), type == UINT8 ? OK : INVALID_ARGUMENT;
}

static _Thread_local struct Rank *grouped;

int ncclGroupStart(void) { return OK; }
int ncclSend(const void *from, size_t count, int type, int peer, struct Rank *own) {
    return grouped = own, own->from[peer] = from, own->sent[peer] = count, type == UINT8 ? OK : INVALID_ARGUMENT;
}
int ncclRecv(void *to, size_t count, int type, int peer, struct Rank *own) {
    return grouped = own, own->to[peer] = to, own->received[peer] = count, type == UINT8 ? OK : INVALID_ARGUMENT;
}
int ncclGroupEnd(void) {
    int own = grouped - ranks, code = OK;
    fprintf(stderr, "nccl: pairs\n");
    met();
    for (int peer = 0; peer < RANKS; peer++)
        if (ranks[peer].sent[own] != grouped->received[peer]) code = INVALID_ARGUMENT;
        else memcpy(grouped->to[peer], ranks[peer].from[own], grouped->received[peer]);
    return met(), code;
}

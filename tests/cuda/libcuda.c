/* A stand-in for NVIDIA's driver, for testing the calls that irc makes of it. It runs no kernel. It writes each call
 * that gives the GPU work to standard error, and refuses those that need a context and have none.
 *
 * FAKE_VERSION, FAKE_GPUS, FAKE_MAJOR and FAKE_BYTES say what machine it plays. */

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { OK = 0, INVALID_VALUE = 1, OUT_OF_MEMORY = 2, NO_DEVICE = 100, INVALID_CONTEXT = 201, NOT_FOUND = 500 };
enum { CAPABILITY_MAJOR = 75 };

static _Thread_local int contexts, capturing;

static long setting(const char *name, long usual) {
    const char *text = getenv(name);
    return text ? atol(text) : usual;
}

static int in_context(void) { return contexts > 0 ? OK : INVALID_CONTEXT; }

static int noted(const char *call) {
    fprintf(stderr, "driver: %s\n", call);
    return in_context();
}

static int made(void **handle) {
    *handle = &contexts;
    return in_context();
}

static int copied(void *to, const void *from, size_t bytes) {
    memmove(to, from, bytes);
    return in_context();
}

int cuDriverGetVersion(int *version) { return *version = setting("FAKE_VERSION", 12040), OK; }
int cuInit(unsigned flags) { return setting("FAKE_GPUS", 1) > 0 ? OK : NO_DEVICE; }
int cuDeviceGetCount(int *count) { return *count = setting("FAKE_GPUS", 1), OK; }
int cuDeviceGet(int *device, int ordinal) { return *device = ordinal, OK; }
int cuDeviceGetAttribute(int *value, int name, int device) {
    return *value = name == CAPABILITY_MAJOR ? setting("FAKE_MAJOR", 8) : 0, OK;
}
int cuDeviceGetUuid_v2(char uuid[16], int device) { return memset(uuid, 1 + device, 16), OK; }
int cuDevicePrimaryCtxRetain(void **context, int device) {
    fprintf(stderr, "driver: open %d\n", device);
    return *context = &contexts, OK;
}
int cuCtxPushCurrent_v2(void *context) { return contexts++, OK; }
int cuCtxPopCurrent_v2(void **context) { return contexts--, OK; }

int cuModuleLoadDataEx(char **module, const char *ptx) { return *module = strdup(ptx), in_context(); }
int cuModuleUnload(char *module) { return free(module), in_context(); }
int cuModuleGetFunction(const char **function, const char *module, const char *name) {
    char entry[64];
    snprintf(entry, sizeof entry, ".entry %s(", name);
    *function = strstr(module, entry);
    return *function ? in_context() : NOT_FOUND;
}
int cuFuncSetAttribute(const char *function, int name, int bytes) { return bytes > 99 << 10 ? INVALID_VALUE : OK; }

int cuMemAlloc_v2(void **address, size_t bytes) {
    if (bytes > (size_t)setting("FAKE_BYTES", 1 << 30)) return OUT_OF_MEMORY;
    if (bytes == 0 || posix_memalign(address, 256, bytes)) return INVALID_VALUE;
    return memset(*address, 0, bytes), in_context();
}
int cuMemFree_v2(void *address) { return free(address), in_context(); }
int cuMemGetInfo_v2(size_t *spare, size_t *all) { return *spare = *all = setting("FAKE_BYTES", 1 << 30), in_context(); }
int cuMemcpyHtoD_v2(void *to, const void *from, size_t bytes) { return copied(to, from, bytes); }
int cuMemcpyHtoDAsync_v2(void *to, const void *from, size_t bytes) { return noted("upload"), copied(to, from, bytes); }
int cuMemcpyDtoH_v2(void *to, const void *from, size_t bytes) { return noted("download"), copied(to, from, bytes); }

int cuStreamCreate(void **stream, unsigned flags) { return made(stream); }
int cuStreamDestroy_v2(void *stream) { return in_context(); }
int cuStreamSynchronize(void *stream) {
    if (getenv("FAKE_TELLS_OF_WAITS")) fprintf(stderr, "driver: wait\n");
    return capturing ? INVALID_VALUE : in_context();
}

int cuLaunchKernel(const char *function, unsigned blocks, unsigned y, unsigned z, unsigned threads) {
    if (!function || blocks == 0 || y * z != 1 || threads != 256) return INVALID_VALUE;
    return noted(capturing ? "record" : "launch");
}

int cuStreamBeginCapture_v2(void *stream, int mode) { return capturing = 1, in_context(); }
int cuStreamEndCapture(void *stream, void **graph) { return capturing = 0, made(graph); }
int cuGraphInstantiateWithFlags(void **executable, void *graph) { return made(executable); }
int cuGraphLaunch(void *executable, void *stream) { return noted("replay"); }
int cuGraphDestroy(void *graph) { return in_context(); }
int cuGraphExecDestroy(void *executable) { return in_context(); }

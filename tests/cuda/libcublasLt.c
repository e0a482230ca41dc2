/* A stand-in for cuBLASLt, with the stand-in for the driver. It multiplies `float`s as the descriptions say. */

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

enum { OK = 0, INVALID_VALUE = 7 };
enum { R_32F = 0, COMPUTE_32F = 68 };
enum { TRANSA = 3, TRANSB = 4, EPILOGUE = 7, BIAS_POINTER = 8, RELU = 2, BIAS = 4 };
enum { TYPE = 0, ROWS = 2, COLS = 3, LD = 4, BATCH_COUNT = 5, BATCH_OFFSET = 6 };
enum { WORKSPACE_BYTES = 1, ALIGNMENT_A = 5, ALIGNMENT_B = 6 };

/* Every object is a table of attributes. */
typedef int64_t *Object;

static int made(Object *object) { return *object = calloc(16, sizeof(int64_t)), OK; }

static int set(Object object, int name, const void *value, size_t bytes, int is_wide) {
    if (bytes != (is_wide ? 8 : 4)) return INVALID_VALUE;
    return memcpy(&object[name], value, bytes), OK;
}

int cublasLtCreate(Object *handle) { return made(handle); }
int cublasLtDestroy(Object handle) { return free(handle), OK; }

int cublasLtMatmulDescCreate(Object *operation, int compute, int scale) {
    return compute == COMPUTE_32F && scale == R_32F ? made(operation) : INVALID_VALUE;
}
int cublasLtMatmulDescSetAttribute(Object operation, int name, const void *value, size_t bytes) {
    return set(operation, name, value, bytes, name == BIAS_POINTER);
}
int cublasLtMatmulDescDestroy(Object operation) { return free(operation), OK; }

int cublasLtMatrixLayoutCreate(Object *layout, int type, int64_t rows, int64_t columns, int64_t leading) {
    made(layout);
    (*layout)[ROWS] = rows, (*layout)[COLS] = columns, (*layout)[LD] = leading, (*layout)[BATCH_COUNT] = 1;
    return type == R_32F && leading >= rows ? OK : INVALID_VALUE;
}
int cublasLtMatrixLayoutSetAttribute(Object layout, int name, const void *value, size_t bytes) {
    return set(layout, name, value, bytes, name == BATCH_OFFSET);
}
int cublasLtMatrixLayoutDestroy(Object layout) { return free(layout), OK; }

int cublasLtMatmulPreferenceCreate(Object *preference) { return made(preference); }
int cublasLtMatmulPreferenceSetAttribute(Object preference, int name, const void *value, size_t bytes) {
    return set(preference, name, value, bytes, name == WORKSPACE_BYTES);
}
int cublasLtMatmulPreferenceDestroy(Object preference) { return free(preference), OK; }

/* The algorithm is the alignments that it counts on. */
int cublasLtMatmulAlgoGetHeuristic(Object handle, Object operation, Object a, Object b, Object c, Object d,
                                   Object preference, int wanted, int64_t result[12], int *found) {
    memset(result, 0, 12 * sizeof(int64_t));
    result[0] = preference[ALIGNMENT_A], result[1] = preference[ALIGNMENT_B];
    return *found = 1, OK;
}

static float element(const float *data, Object layout, int is_transposed, int64_t number, int64_t row, int64_t column) {
    return data[number * layout[BATCH_OFFSET] + (is_transposed ? column + row * layout[LD] : row + column * layout[LD])];
}

int cublasLtMatmul(Object handle, Object operation, const float *alpha, const float *a, Object of_a, const float *b,
                   Object of_b, const float *beta, const float *c, Object of_c, float *d, Object of_d,
                   const int64_t *algorithm) {
    int64_t depth = of_a[operation[TRANSA] ? ROWS : COLS];
    if (depth != of_b[operation[TRANSB] ? COLS : ROWS] || *beta != 0) return INVALID_VALUE;
    if (of_a[BATCH_COUNT] != of_d[BATCH_COUNT] || of_b[BATCH_COUNT] != of_d[BATCH_COUNT]) return INVALID_VALUE;
    if ((uintptr_t)a % algorithm[0] || (uintptr_t)b % algorithm[1]) return INVALID_VALUE;
    for (int64_t number = 0; number < of_d[BATCH_COUNT]; number++)
        for (int64_t column = 0; column < of_d[COLS]; column++)
            for (int64_t row = 0; row < of_d[ROWS]; row++) {
                float sum = operation[EPILOGUE] & BIAS ? ((const float *)operation[BIAS_POINTER])[row] : 0;
                for (int64_t at = 0; at < depth; at++)
                    sum += *alpha * element(a, of_a, operation[TRANSA], number, row, at) *
                           element(b, of_b, operation[TRANSB], number, at, column);
                d[number * of_d[BATCH_OFFSET] + column * of_d[LD] + row] = operation[EPILOGUE] & RELU && sum < 0 ? 0 : sum;
            }
    return OK;
}

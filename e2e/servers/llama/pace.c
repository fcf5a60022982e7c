// Preloaded into llama-server, this makes each step last a set time, as on a GPU that nothing else uses.
// The step still does its real work, which on a tiny model is far shorter.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <stdint.h>
#include <time.h>

enum { STEP_NS = 15000000, TOKEN_NS = 500000, SECOND_NS = 1000000000 };

// It has the layout of llama_batch, which is passed by value.
struct batch {
    int32_t tokens;
    void *arrays[6];
};

int32_t llama_decode(void *context, struct batch batch) {
    int32_t (*decode)(void *, struct batch) = dlsym(RTLD_NEXT, "llama_decode");
    struct timespec end;
    clock_gettime(CLOCK_MONOTONIC, &end);
    int64_t ns = end.tv_nsec + STEP_NS + (int64_t)batch.tokens * TOKEN_NS;
    end.tv_sec += ns / SECOND_NS;
    end.tv_nsec = ns % SECOND_NS;

    int32_t status = decode(context, batch);
    while (clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &end, NULL) == EINTR) {
    }
    return status;
}

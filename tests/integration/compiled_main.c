/* Runs compiled code on arrays in files, for compiled_support.py, which writes calls.h.
   usage: main THREADS RUNS SIZE...
   Every array ends at a page that can't be touched, and what is to be written starts as rubbish. */
#define _DEFAULT_SOURCE

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#include "calls.h"

enum { kMostThreads = 16, kMostSizes = 16 };

static void* Guarded(size_t bytes) {
  const size_t page = (size_t)sysconf(_SC_PAGESIZE);
  const size_t room = (bytes + page - 1) / page * page;
  char* start = mmap(NULL, room + page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED || mprotect(start + room, page, PROT_NONE) != 0) abort();
  return memset(start + room - bytes, 0xfd, bytes);
}

static void* Read(const char* path, size_t* bytes) {
  FILE* file = fopen(path, "rb");
  if (file == NULL || fseek(file, 0, SEEK_END) != 0) abort();
  *bytes = (size_t)ftell(file);
  rewind(file);
  void* data = Guarded(*bytes);
  if (fread(data, 1, *bytes, file) != *bytes) abort();
  fclose(file);
  return data;
}

typedef struct {
  void (*task)(void*, int);
  void* data;
  int index;
} Job;

static void* Work(void* given) {
  const Job* job = given;
  job->task(job->data, job->index);
  return NULL;
}

/* The pool is a count of the calls. */
static void ParallelFor(void* pool, int count, void (*task)(void*, int), void* data) {
  pthread_t threads[kMostThreads];
  Job jobs[kMostThreads];
  ++*(int*)pool;
  for (int i = 0; i < count; ++i) {
    jobs[i] = (Job){task, data, i};
    if (pthread_create(&threads[i], NULL, Work, &jobs[i]) != 0) abort();
  }
  for (int i = 0; i < count; ++i) pthread_join(threads[i], NULL);
}

static void Check(int status) {
  if (status == EINLOOM_OK) return;
  printf("%d %s", status, NAMED(status_text)(status));
  exit(3);
}

static double Now(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

int main(int argc, char** argv) {
  int shared = 0;
  const einloom_threads pool = {atoi(argv[1]), ParallelFor, &shared};
  const einloom_threads* threads = pool.count > 0 ? &pool : NULL;
  int64_t sizes[kMostSizes] = {0};
  for (int i = 3; i < argc; ++i) sizes[i - 3] = atoll(argv[i]);
  (void)sizes;

  size_t workspace_bytes = 0;
  Check(NAMED(workspace_size)(SIZES threads, &workspace_bytes));
  int64_t shapes[NAMED(output_count)][NAMED(max_rank)];
  int ranks[NAMED(output_count)];
  void* arrays[INPUTS + NAMED(output_count)];
  size_t bytes[INPUTS + NAMED(output_count)];
  char path[32];
  for (int i = 0; i < INPUTS; ++i) {
    sprintf(path, "input%d", i);
    arrays[i] = Read(path, &bytes[i]);
  }
  for (int i = 0; i < NAMED(output_count); ++i) {
    Check(NAMED(output_shape)(SIZES i, shapes[i], &ranks[i]));
    bytes[INPUTS + i] = kOutputElementBytes[i];
    for (int axis = 0; axis < ranks[i]; ++axis) bytes[INPUTS + i] *= (size_t)shapes[i][axis];
    arrays[INPUTS + i] = Guarded(bytes[INPUTS + i]);
  }
#ifdef WEIGHTS_FILE
  size_t weights_bytes = 0;
  const void* weights = Read(WEIGHTS_FILE, &weights_bytes);
#endif
  void* workspace = Guarded(workspace_bytes);

  double best = 1e9;
  for (int run = 0; run < atoi(argv[2]); ++run) {
    const double start = Now();
    Check(NAMED(run)(SIZES ARRAYS workspace, workspace_bytes, threads));
    const double seconds = Now() - start;
    if (seconds < best) best = seconds;
  }

  printf("%d %g\n", shared, best);
  for (int i = 0; i < NAMED(output_count); ++i) {
    for (int axis = 0; axis < ranks[i]; ++axis) printf("%lld ", (long long)shapes[i][axis]);
    printf("\n");
    sprintf(path, "output%d", i);
    FILE* file = fopen(path, "wb");
    if (file == NULL) abort();
    fwrite(arrays[INPUTS + i], 1, bytes[INPUTS + i], file);
    fclose(file);
  }
  return 0;
}

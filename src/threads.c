#include "threads.h"

#include "float_mode.h"

#define TASKS_BETWEEN_INTERRUPTS 8

typedef struct {
    sr_kernel kernel;
    const void *job;
    uint64_t tasks, next_task;
} task_queue;

// A member starts the rest of its `threads` as a tree, so no one thread pays for all the starts.
typedef struct {
    task_queue *queue;
    int threads;
} crew_member;

static int work(crew_member self, sr_interrupt interrupt);

#ifdef _WIN32
#include <process.h>
#include <windows.h>
typedef HANDLE thread;

static unsigned __stdcall thread_main(void *member) { return work(*(crew_member *)member, NULL); }
static bool start_thread(thread *handle, crew_member *member) {
    *handle = (HANDLE)_beginthreadex(NULL, 0, thread_main, member, 0, NULL);
    return *handle != NULL;
}
static void join_thread(thread handle) {
    WaitForSingleObject(handle, INFINITE);
    CloseHandle(handle);
}
#else
#include <pthread.h>
typedef pthread_t thread;

static void *thread_main(void *member) {
    work(*(crew_member *)member, NULL);
    return NULL;
}
static bool start_thread(thread *handle, crew_member *member) {
    return pthread_create(handle, NULL, thread_main, member) == 0;
}
static void join_thread(thread handle) { pthread_join(handle, NULL); }
#endif

static int work(crew_member self, sr_interrupt interrupt) {
    task_queue *queue = self.queue;
    crew_member members[2] = {{queue, self.threads / 2}, {queue, (self.threads - 1) / 2}};
    thread handles[2];
    int started = 0, stop = 0;
    while (started < 2 && members[started].threads > 0 &&
           __atomic_load_n(&queue->next_task, __ATOMIC_RELAXED) < queue->tasks &&
           start_thread(&handles[started], &members[started]))
        started++;

    for (uint64_t done = 1;; done++) {
        uint64_t task = __atomic_fetch_add(&queue->next_task, 1, __ATOMIC_RELAXED);
        if (task >= queue->tasks)
            break;
        sr_float_mode callers = sr_enter_default_float_mode();
        queue->kernel(queue->job, task);
        sr_restore_float_mode(callers);
        if (interrupt && done % TASKS_BETWEEN_INTERRUPTS == 0 && (stop = interrupt()))
            __atomic_store_n(&queue->next_task, queue->tasks, __ATOMIC_RELAXED);
    }
    while (started)
        join_thread(handles[--started]);
    return stop;
}

int sr_run_tasks(sr_kernel kernel, const void *job, uint64_t tasks, int threads,
                 sr_interrupt interrupt) {
    task_queue queue = {kernel, job, tasks, 0};
    return work((crew_member){&queue, (int)min_u64(threads, tasks)}, interrupt);
}

// One visit to the ACL runtime: a thread, a stream and some buffers, all gone when it ends.
//
// A thread's context can be replaced but never unset, so the only way to leave the caller's thread
// as torch_npu had it is to make no ACL call there.
#pragma once

#include "kernels.h"
#include "module.h"

#define MAX_BUFFERS 5

typedef struct {
    sr_npu_report *report;
    sr_queue queue;
    void *buffers[MAX_BUFFERS];
    int buffer_count;
} session;

// Calls `work` on a new thread. Given a device, the thread has its context and a stream.
void run_session(const sr_npu_device *device, void (*work)(session *, void *), void *argument,
                 sr_npu_report *report);

// Only the first failure is kept.
__attribute__((format(printf, 3, 4))) void fail(session *self, sr_npu_status status,
                                                const char *format, ...);
bool succeeded(session *self, const char *call, aclError code);
#define CALL_ACL(self, function, ...) succeeded(self, #function, function(__VA_ARGS__))

SR_INLINE bool is_sound(const session *self) { return self->report->status == SR_NPU_OK; }

// After a failure these four do nothing, so a sequence of them needs one check, at its end.
void *allocate_on_host(session *self, size_t bytes); // for the caller to free
void *allocate(session *self, size_t bytes);
void upload(session *self, void *to, const void *from, size_t bytes);
void download(session *self, void *to, const void *from, size_t bytes);

void check_launch(session *self);
void finish_launches(session *self);

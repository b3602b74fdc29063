#include "session.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

void fail(session *self, sr_npu_status status, const char *format, ...) {
    if (!is_sound(self))
        return;
    self->report->status = status;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(self->report->message, sizeof self->report->message, format, arguments);
    va_end(arguments);
}

bool succeeded(session *self, const char *call, aclError code) {
    if (code == ACL_SUCCESS)
        return true;
    const char *detail = aclGetRecentErrMsg();
    fail(self, code == ACL_ERROR_RT_MEMORY_ALLOCATION ? SR_NPU_OUT_OF_MEMORY : SR_NPU_FAILED,
         "%s returned %d: %s", call, (int)code, detail ? detail : "the runtime gave no message");
    return false;
}

void *allocate_on_host(session *self, size_t bytes) {
    void *buffer = is_sound(self) ? malloc(bytes) : NULL;
    if (!buffer)
        fail(self, SR_NPU_OUT_OF_MEMORY, "the host could not spare %zu bytes", bytes);
    return buffer;
}

void *allocate(session *self, size_t bytes) {
    void *buffer = NULL;
    if (!is_sound(self) || !CALL_ACL(self, aclrtMalloc, &buffer, bytes, ACL_MEM_MALLOC_HUGE_FIRST))
        return NULL;
    return self->buffers[self->buffer_count++] = buffer;
}

void upload(session *self, void *to, const void *from, size_t bytes) {
    if (is_sound(self))
        CALL_ACL(self, aclrtMemcpy, to, bytes, from, bytes, ACL_MEMCPY_HOST_TO_DEVICE);
}

void download(session *self, void *to, const void *from, size_t bytes) {
    if (is_sound(self))
        CALL_ACL(self, aclrtMemcpy, to, bytes, from, bytes, ACL_MEMCPY_DEVICE_TO_HOST);
}

void check_launch(session *self) {
    succeeded(self, "a kernel launch", aclrtGetLastError(ACL_RT_THREAD_LEVEL));
}

// Even after a failure, since a kernel that did start must end before its buffers are freed.
void finish_launches(session *self) { CALL_ACL(self, aclrtSynchronizeStream, self->queue.stream); }

typedef struct {
    const sr_npu_device *device;
    void (*work)(session *, void *);
    void *argument;
    session session;
} visit;

static void *visit_runtime(void *argument) {
    visit *plan = argument;
    session *self = &plan->session;
    if (!plan->device) {
        plan->work(self, plan->argument);
        return NULL;
    }
    if (!CALL_ACL(self, aclrtSetCurrentContext, plan->device->context) ||
        !CALL_ACL(self, aclrtCreateStream, &self->queue.stream))
        return NULL;
    self->queue.threads = plan->device->threads;
    plan->work(self, plan->argument);
    while (self->buffer_count)
        CALL_ACL(self, aclrtFree, self->buffers[--self->buffer_count]);
    CALL_ACL(self, aclrtDestroyStream, self->queue.stream);
    return NULL;
}

void run_session(const sr_npu_device *device, void (*work)(session *, void *), void *argument,
                 sr_npu_report *report) {
    visit plan = {device, work, argument, {.report = report}};
    pthread_t thread;
    int error = pthread_create(&thread, NULL, visit_runtime, &plan);
    if (error)
        fail(&plan.session, SR_NPU_OUT_OF_MEMORY, "no thread could start: %s", strerror(error));
    else
        pthread_join(thread, NULL);
}

#include "buffer.h"

#include "kernels.h"
#include "words.h"

_Static_assert(SR_BUFFER_WORDS <= 4 * TILE && sizeof(word_tile) <= 4 * SR_BUFFER_ROOM, "one tile");

SR_KERNEL(buffer) {
    const sr_buffer *buffer = job;
    (void)task;
    words_along(buffer->seed, buffer->first, SR_BUFFER_WORDS / 4, STREAM,
                (word_tile *)buffer->words, NULL);
}

// The moving-average kernel. Nothing is fused, so the bits are those of the formula in NumPy.
#include "ema.h"
#include "kernels.h"
#include "lanes.h"

#define CACHE_LINE 64
#define PAGE_LINES 64
#define PREFETCH_BYTES 512
// A core draws more from memory when it reads in several places at once, if each part is long.
#define STREAMS 4
#define SHORTEST_STREAM (8 * PAGE_LINES)
// Below this length, starting a run costs more than gathering its elements.
#define SHORTEST_RUN 32

SR_INLINE f32v load_bfloat16(const char *from) {
#if LANES == 1
    uint16_t halves;
    memcpy(&halves, from, sizeof halves);
    return as_float((u32v)halves << 16);
#else
    uint16_t __attribute__((vector_size(2 * LANES))) halves;
    memcpy(&halves, from, sizeof halves);
    return as_float(__builtin_convertvector(halves, u32v) << 16);
#endif
}

// Two departures from the formula: an infinity that stays put, as in an attention mask, does not
// turn into NaN; and every NaN is all ones, because CPUs differ in which NaN they pass on.
SR_INLINE u32v blend32(f32v shadow, f32v value, f32v rate) {
    u32v moved = MASK32(float_bits(shadow) != float_bits(value));
    f32v next = shadow - rate * as_float(float_bits(shadow - value) & moved);
    return float_bits(next) | MASK32(next != next);
}
SR_INLINE u64v blend64(f64v shadow, f64v value, f64v rate) {
    u64v moved = MASK64(double_bits(shadow) != double_bits(value));
    f64v next = shadow - rate * as_double(double_bits(shadow - value) & moved);
    return double_bits(next) | MASK64(next != next);
}

// Another thread may be updating the shadow, so both uses of an element must see one reading.
typedef const volatile f32v __attribute__((aligned(4))) shared_f32v;
typedef const volatile f64v __attribute__((aligned(8))) shared_f64v;

// One cache line of the shadow.
SR_INLINE void blend_line(sr_dtype dtype, char *shadow, const char *values, double rate) {
    if (dtype == SR_FLOAT64) {
        FOR_WIDE_LANES (i, CACHE_LINE / 8)
            store_u64(shadow + 8 * i, blend64(*(shared_f64v *)(shadow + 8 * i),
                                              load_f64(values + 8 * i), splat_f64(rate)));
        return;
    }
    FOR_LANES (i, CACHE_LINE / 4) {
        f32v value = dtype == SR_FLOAT32   ? load_f32(values + 4 * i)
                     : dtype == SR_FLOAT16 ? load_float16(values + 2 * i)
                                           : load_bfloat16(values + 2 * i);
        store_u32(shadow + 4 * i,
                  blend32(*(shared_f32v *)(shadow + 4 * i), value, splat_f32((float)rate)));
    }
}

SR_INLINE void prefetch_ahead(const char *address) {
    __builtin_prefetch((const void *)((uintptr_t)address + PREFETCH_BYTES));
}

// `streams` neighbouring parts of `lines` cache lines each, side by side.
SR_INLINE void blend_lines(sr_dtype dtype, char *shadow, const char *values, size_t streams,
                           size_t lines, double rate) {
    size_t value_bytes = CACHE_LINE / shadow_size(dtype) * dtype_size(dtype);
    for (size_t i = 0; i < lines; i++) {
        for (size_t stream = 0; stream < streams; stream++) {
            size_t line = stream * lines + i;
            prefetch_ahead(shadow + line * CACHE_LINE);
            prefetch_ahead(values + line * value_bytes);
            blend_line(dtype, shadow + line * CACHE_LINE, values + line * value_bytes, rate);
        }
    }
}

SR_INLINE void blend_run(sr_dtype dtype, char *shadow, const char *values, size_t n, double rate) {
    size_t per_line = CACHE_LINE / shadow_size(dtype), value_bytes = per_line * dtype_size(dtype);
    size_t lines = n / per_line, done = 0;
    if (lines >= STREAMS * SHORTEST_STREAM) {
        // Each stream is at another place in its page, or they would share the same cache sets.
        size_t each = lines / STREAMS - (lines / STREAMS - PAGE_LINES / STREAMS) % PAGE_LINES;
        blend_lines(dtype, shadow, values, STREAMS, each, rate);
        done = STREAMS * each;
    }
    blend_lines(dtype, shadow + done * CACHE_LINE, values + done * value_bytes, 1, lines - done,
                rate);
    shadow += lines * CACHE_LINE;
    values += lines * value_bytes;
    n %= per_line;
    if (n) {
        SR_ALIGNED char last_shadow[CACHE_LINE] = {0}, last_values[CACHE_LINE] = {0};
        memcpy(last_shadow, shadow, n * shadow_size(dtype));
        memcpy(last_values, values, n * dtype_size(dtype));
        blend_line(dtype, last_shadow, last_values, rate);
        memcpy(shadow, last_shadow, n * shadow_size(dtype));
    }
}

// Updates the shadow from element `first` on with n dense values.
static void update_run(const sr_ema_entry *entry, uint64_t first, const char *values, size_t n) {
    char *shadow = entry->shadow + first * shadow_size(entry->dtype);
    switch (entry->dtype) {
    case SR_FLOAT32:
        blend_run(SR_FLOAT32, shadow, values, n, entry->rate);
        break;
    case SR_FLOAT64:
        blend_run(SR_FLOAT64, shadow, values, n, entry->rate);
        break;
    case SR_FLOAT16:
        blend_run(SR_FLOAT16, shadow, values, n, entry->rate);
        break;
    case SR_BFLOAT16:
        blend_run(SR_BFLOAT16, shadow, values, n, entry->rate);
        break;
    default:
        memmove(shadow, values, n * dtype_size(entry->dtype));
    }
}

SR_INLINE void gather_sized(size_t size, char *to, const char *from, int64_t stride, size_t n) {
    SR_UNROLL(4)
    for (size_t i = 0; i < n; i++)
        memcpy(to + i * size, from + (int64_t)i * stride, size);
}

SR_INLINE void gather(size_t size, char *to, const char *from, int64_t stride, size_t n) {
    if (size == 4)
        gather_sized(4, to, from, stride, n);
    else if (size == 8)
        gather_sized(8, to, from, stride, n);
    else if (size == 2)
        gather_sized(2, to, from, stride, n);
    else
        gather_sized(1, to, from, stride, n);
}

// Long dense rows are read in place; anything else goes through a tile.
static void update_strided(const sr_ema_entry *entry, uint64_t first, uint64_t end) {
    const sr_ema_axis *axes = entry->axes;
    size_t size = dtype_size(entry->dtype), gathered = 0;
    bool in_place = axes[0].stride == (int64_t)size && axes[0].length >= SHORTEST_RUN;
    SR_ALIGNED char tile[8 * TILE];

    uint64_t index[SR_EMA_MAX_AXES], rest = first;
    int64_t offset = 0;
    for (int axis = 0; axis < entry->axis_count; axis++) {
        index[axis] = rest % axes[axis].length;
        rest /= axes[axis].length;
        offset += (int64_t)index[axis] * axes[axis].stride;
    }

    while (first < end) {
        size_t n = min_u64(axes[0].length - index[0], end - first);
        if (in_place) {
            update_run(entry, first, entry->values + offset, n);
        } else {
            n = min_u64(n, TILE - gathered);
            gather(size, tile + gathered * size, entry->values + offset, axes[0].stride, n);
            gathered += n;
        }
        first += n;
        if (gathered == TILE || (gathered && first == end)) {
            update_run(entry, first - gathered, tile, gathered);
            gathered = 0;
        }
        for (int axis = 0; axis < entry->axis_count; axis++, n = 1) {
            offset += (int64_t)n * axes[axis].stride;
            if ((index[axis] += n) < axes[axis].length)
                break;
            offset -= (int64_t)axes[axis].length * axes[axis].stride;
            index[axis] = 0;
        }
    }
}

SR_KERNEL(ema) {
    const sr_ema *update = job;
    uint64_t from = task * update->share, to = from + update->share;
    for (size_t i = 0; i < update->entry_count && update->entries[i].start < to; i++) {
        const sr_ema_entry *entry = &update->entries[i];
        uint64_t first = max_u64(from, entry->start) - entry->start;
        uint64_t end = min_u64(to - entry->start, entry->count);
        if (first >= end)
            continue;
        if (entry->axis_count)
            update_strided(entry, first, end);
        else
            update_run(entry, first, entry->values + first * dtype_size(entry->dtype), end - first);
    }
}

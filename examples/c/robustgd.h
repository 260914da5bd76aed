/* Packs and checks robustgd's binary frames. Copy this one file into your firmware.
 *
 * It is C99, and compiles as C++. It allocates nothing, keeps no state, and works with any byte order and
 * with buffers at any address. float must be IEEE 754 binary32.
 */
#ifndef ROBUSTGD_H
#define ROBUSTGD_H

#include <float.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#if FLT_MANT_DIG != 24 || FLT_MAX_EXP != 128
#error "robustgd.h needs IEEE 754 binary32 floats"
#endif

#define RGD_HEADER_SIZE 32u
#define RGD_OVERHEAD 36u /* the header and the checksum */
#define RGD_MAX_VALUES (UINT32_C(1) << 28)
/* The bytes in a frame of this many float32 values. */
#define RGD_FRAME_SIZE(count) (RGD_OVERHEAD + 4u * (size_t)(count))

/* Value types. RGD_FLOAT64 counts as unknown where double has 32 bits, as on AVR. */
enum { RGD_FLOAT32 = 1, RGD_FLOAT64, RGD_FLOAT16, RGD_BFLOAT16 };

/* Flags: a gradient asks for an acknowledgement; these parameters are the last; a gradient claims a number of
 * examples, which makes its frame 4 bytes longer. */
enum { RGD_ACK = 1, RGD_FINISHED = 2, RGD_EXAMPLES = 4 };

/* All but RGD_NO_ROOM are what the daemon would answer. */
typedef enum {
    RGD_OK,
    RGD_MALFORMED,
    RGD_CHECKSUM,
    RGD_WRONG_SIZE,
    RGD_NON_FINITE,
    RGD_TOO_LARGE,
    RGD_NO_ROOM
} rgd_status;

typedef struct {
    uint64_t round;
    uint32_t total;  /* values in the whole vector */
    uint32_t offset; /* index of this frame's first value */
    uint32_t count;  /* values in this frame */
    float loss;      /* rgd_no_loss() for none */
    uint8_t type;
    uint8_t flags;
    const uint8_t *payload; /* set by rgd_check; read it with rgd_value */
    uint32_t lineage;       /* the CRC-32 of the lineage in info, or 0 for none */
    uint32_t examples;      /* only with RGD_EXAMPLES */
} rgd_frame;

/* Names that end in _ are internal. They test floats by their bits, so -ffast-math cannot remove a check. */

#define RGD_INFINITY_ UINT32_C(0x7f800000)
#define RGD_NAN_ UINT32_C(0x7fc00000)
#define RGD_MAGNITUDE_ UINT32_C(0x7fffffff)

static inline uint32_t rgd_load_(const uint8_t *from, unsigned bytes) {
    uint32_t value = 0;
    while (bytes > 0) value = value << 8 | from[--bytes];
    return value;
}

static inline uint64_t rgd_load64_(const uint8_t *from) {
    return (uint64_t)rgd_load_(from + 4, 4) << 32 | rgd_load_(from, 4);
}

static inline void rgd_store_(uint8_t *to, uint64_t value, unsigned bytes) {
    for (; bytes > 0; bytes--, value >>= 8) *to++ = (uint8_t)value;
}

/* Reads an integer or a float of this machine as its bits. */
static inline uint64_t rgd_native_(const void *from, unsigned bytes) {
    union { uint16_t u16; uint32_t u32; uint64_t u64; } bits = {0};
    memcpy(&bits, from, bytes);
    return bytes == 2 ? bits.u16 : bytes == 4 ? bits.u32 : bits.u64;
}

static inline float rgd_float_(uint32_t bits) {
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

/* CRC-32 as in zlib, four bits at a time, which needs a table of only 64 bytes. */
static inline uint32_t rgd_crc_(const uint8_t *data, size_t size) {
    static const uint32_t table[16] = {
        0x00000000, 0x1db71064, 0x3b6e20c8, 0x26d930ac, 0x76dc4190, 0x6b6b51f4, 0x4db26158, 0x5005713c,
        0xedb88320, 0xf00f9344, 0xd6d6a3e8, 0xcb61b38c, 0x9b64c2b0, 0x86d3d2d4, 0xa00ae278, 0xbdbdf21c};
    uint32_t crc = UINT32_MAX;
    while (size-- > 0) {
        crc ^= *data++;
        crc = crc >> 4 ^ table[crc & 15];
        crc = crc >> 4 ^ table[crc & 15];
    }
    return ~crc;
}

/* The bytes in one value, or 0 for an unknown type. */
static inline unsigned rgd_width_(uint8_t type) {
    switch (type) {
    case RGD_FLOAT32: return 4;
    case RGD_FLOAT64: return DBL_MANT_DIG == 53 ? 8 : 0;
    case RGD_FLOAT16:
    case RGD_BFLOAT16: return 2;
    default: return 0;
    }
}

/* The bytes in a frame beside its values. */
static inline size_t rgd_overhead_(uint8_t flags) { return flags & RGD_EXAMPLES ? RGD_OVERHEAD + 4 : RGD_OVERHEAD; }

static inline uint32_t rgd_narrow_(uint64_t bits) {
    const uint64_t first_to_overflow = UINT64_C(0x47effffff0000000);
    double wide;
    float narrow;
    if (bits << 1 >> 1 >= first_to_overflow) return RGD_INFINITY_;
    memcpy(&wide, &bits, sizeof wide);
    narrow = (float)wide;
    return (uint32_t)rgd_native_(&narrow, 4);
}

static inline uint32_t rgd_widen_(uint32_t half) {
    const uint32_t sign = (half & 0x8000) << 16, exponent = half >> 10 & 31, fraction = half & 1023;
    if (exponent == 31) return RGD_INFINITY_;
    if (exponent == 0) {
        const float subnormal = (float)fraction / 16777216.0f;
        return sign | (uint32_t)rgd_native_(&subnormal, 4);
    }
    return sign | (exponent + 112) << 23 | fraction << 13;
}

/* The float32 bits of value i. */
static inline uint32_t rgd_bits_(const rgd_frame *frame, uint32_t i) {
    const uint8_t *at = frame->payload + (size_t)i * rgd_width_(frame->type);
    switch (frame->type) {
    case RGD_FLOAT64: return rgd_narrow_(rgd_load64_(at));
    case RGD_FLOAT16: return rgd_widen_(rgd_load_(at, 2));
    case RGD_BFLOAT16: return rgd_load_(at, 2) << 16;
    default: return rgd_load_(at, 4);
    }
}

/* Reads and checks all that lies between the magic and the checksum. */
static inline rgd_status rgd_read_(rgd_frame *frame, const uint8_t *bytes, size_t size) {
    const size_t overhead = rgd_overhead_(bytes[5]), payload_size = size > overhead ? size - overhead : 0;
    const unsigned width = rgd_width_(bytes[4]);
    const uint32_t loss = rgd_load_(bytes + 24, 4);
    uint32_t i;
    frame->type = bytes[4];
    frame->flags = bytes[5];
    frame->round = rgd_load64_(bytes + 8);
    frame->total = rgd_load_(bytes + 16, 4);
    frame->offset = rgd_load_(bytes + 20, 4);
    frame->loss = rgd_float_(loss);
    frame->lineage = rgd_load_(bytes + 28, 4);
    frame->payload = bytes + RGD_HEADER_SIZE;
    frame->examples = frame->flags & RGD_EXAMPLES ? rgd_load_(bytes + size - 8, 4) : 0;

    if (width == 0 || frame->flags > (RGD_ACK | RGD_FINISHED | RGD_EXAMPLES)) return RGD_MALFORMED;
    if (rgd_load_(bytes + 6, 2) != 0) return RGD_MALFORMED;
    if (frame->total > RGD_MAX_VALUES) return RGD_TOO_LARGE;
    if (payload_size == 0 || payload_size % width != 0) return RGD_MALFORMED;
    if (frame->offset > frame->total || payload_size / width > frame->total - frame->offset) return RGD_WRONG_SIZE;
    if ((loss & RGD_MAGNITUDE_) == RGD_INFINITY_) return RGD_NON_FINITE;
    frame->count = (uint32_t)(payload_size / width);
    for (i = 0; i < frame->count; i++) {
        if ((rgd_bits_(frame, i) & RGD_MAGNITUDE_) >= RGD_INFINITY_) return RGD_NON_FINITE;
    }
    return RGD_OK;
}

/* The loss of a frame that reports none. */
static inline float rgd_no_loss(void) { return rgd_float_(RGD_NAN_); }

/* Tells a frame from a JSON answer, which comes on the same topic. */
static inline int rgd_is_frame(const void *message, size_t size) {
    return size >= 4 && memcmp(message, "RGD1", 4) == 0;
}

/* Checks a message as the daemon does. After RGD_OK, frame describes it and points into it. */
static inline rgd_status rgd_check(rgd_frame *frame, const void *message, size_t size) {
    const uint8_t *bytes = (const uint8_t *)message;
    memset(frame, 0, sizeof *frame);
    if (size < RGD_OVERHEAD || !rgd_is_frame(message, size)) return RGD_MALFORMED;
    if (rgd_load_(bytes + size - 4, 4) != rgd_crc_(bytes, size - 4)) return RGD_CHECKSUM;
    return rgd_read_(frame, bytes, size);
}

/* Value i of a checked frame, for i below frame->count. It is value frame->offset + i of the vector. */
static inline float rgd_value(const rgd_frame *frame, uint32_t i) { return rgd_float_(rgd_bits_(frame, i)); }

/* Writes a frame to out, and its length to *size. It refuses what the daemon would, and *size is then 0.
 * values holds frame->count floats, doubles, or uint16_t bit patterns for the 16-bit types, and lies outside out. */
static inline rgd_status rgd_pack(void *out, size_t capacity, size_t *size, const rgd_frame *frame, const void *values) {
    uint8_t *bytes = (uint8_t *)out;
    const unsigned width = rgd_width_(frame->type);
    const size_t overhead = rgd_overhead_(frame->flags);
    size_t at, payload_size, end;
    rgd_frame written;
    rgd_status status;
    *size = 0;
    if (width == 0) return RGD_MALFORMED;
    if (capacity < overhead || frame->count > (capacity - overhead) / width) return RGD_NO_ROOM;

    memset(bytes, 0, RGD_HEADER_SIZE);
    memcpy(bytes, "RGD1", 4);
    bytes[4] = frame->type;
    bytes[5] = frame->flags;
    rgd_store_(bytes + 8, frame->round, 8);
    rgd_store_(bytes + 16, frame->total, 4);
    rgd_store_(bytes + 20, frame->offset, 4);
    rgd_store_(bytes + 24, rgd_native_(&frame->loss, 4), 4);
    rgd_store_(bytes + 28, frame->lineage, 4);
    payload_size = (size_t)frame->count * width;
    for (at = 0; at < payload_size; at += width) {
        rgd_store_(bytes + RGD_HEADER_SIZE + at, rgd_native_((const uint8_t *)values + at, width), width);
    }
    end = overhead + payload_size;
    if (frame->flags & RGD_EXAMPLES) rgd_store_(bytes + end - 8, frame->examples, 4);
    rgd_store_(bytes + end - 4, rgd_crc_(bytes, end - 4), 4);

    status = rgd_read_(&written, bytes, end);
    if (status == RGD_OK) *size = end;
    return status;
}

/* The status as the daemon spells it in a refusal's "code". */
static inline const char *rgd_status_name(rgd_status status) {
    static const char *const names[] = {"ok", "malformed", "checksum", "wrong_size", "non_finite", "too_large", "no_room"};
    return names[status];
}

#endif

/* Reads messages, each after its length in two bytes. For each it prints the status, and for a good frame also its
 * fields, the bits of its values, and the frame packed again. Buffers are misaligned, and end where their data does. */
#include <assert.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "../../robustgd.h"

static uint32_t bits(float value) {
    uint32_t result;
    memcpy(&result, &value, sizeof result);
    return result;
}

static void pack_again(const rgd_frame *frame, size_t size) {
    const uint16_t one = 1;
    const size_t payload = size - RGD_OVERHEAD - (frame->flags & RGD_EXAMPLES ? 4u : 0u),
                 width = payload / frame->count;
    const size_t flip = *(const uint8_t *)&one ? 0 : width - 1;
    uint8_t *values = (uint8_t *)malloc(payload + 1), *out = (uint8_t *)malloc(size + 1);
    rgd_frame overlong = *frame;
    size_t packed;
    for (size_t i = 0; i < payload; i++) values[1 + (i ^ flip)] = frame->payload[i];

    overlong.offset = frame->total;
    assert(rgd_pack(out + 1, size, &packed, &overlong, values + 1) == RGD_WRONG_SIZE && packed == 0);
    assert(rgd_pack(out + 2, size - 1, &packed, frame, values + 1) == RGD_NO_ROOM && packed == 0);
    assert(rgd_pack(out + 1, size, &packed, frame, values + 1) == RGD_OK);
    for (size_t i = 0; i < packed; i++) printf("%02x", out[1 + i]);
    free(values);
    free(out);
}

int main(void) {
    assert(bits(rgd_no_loss()) == 0x7fc00000);
    for (uint8_t length[2]; fread(length, 1, 2, stdin) == 2; putchar('\n')) {
        const size_t size = length[0] + 256u * length[1];
        uint8_t *buffer = (uint8_t *)malloc(size + 1);
        rgd_frame f;
        const rgd_status status = rgd_check(&f, buffer + 1, fread(buffer + 1, 1, size, stdin));
        printf("%s", rgd_status_name(status));
        if (status == RGD_OK) {
            printf(" %" PRIu64 " %" PRIu32 " %" PRIu32 " %08" PRIx32 " %d %d ", f.round, f.total, f.offset, bits(f.loss),
                   (f.flags & RGD_ACK) != 0, (f.flags & RGD_FINISHED) != 0);
            for (uint32_t i = 0; i < f.count; i++) printf("%08" PRIx32 " ", bits(rgd_value(&f, i)));
            pack_again(&f, size);
        }
        free(buffer);
    }
    return 0;
}

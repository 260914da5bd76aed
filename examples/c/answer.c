/* Reads a frame of parameters on standard input, and writes a gradient for it on standard output.
 * In firmware, the MQTT library's callback and its publish call take the place of the two. */
#include <stdio.h>

#include "robustgd.h"

#define MAX_SIZE 256

static int fail(const char *what, rgd_status status) {
    fprintf(stderr, "%s: %s\n", what, rgd_status_name(status));
    return 1;
}

int main(void) {
    static uint8_t message[RGD_FRAME_SIZE(MAX_SIZE)];
    static float gradient[MAX_SIZE];
    size_t size = fread(message, 1, sizeof message, stdin);
    rgd_frame frame;
    rgd_status status = rgd_check(&frame, message, size);

    if (status != RGD_OK) return fail("the parameters", status);
    if (frame.total > MAX_SIZE || frame.count != frame.total) return fail("the model", RGD_NO_ROOM);
    if (frame.flags & RGD_FINISHED) return 0;

    /* The loss is half the squared distance from (1, 1, ...). Put yours here. */
    frame.loss = 0;
    for (uint32_t i = 0; i < frame.count; i++) {
        gradient[i] = rgd_value(&frame, i) - 1;
        frame.loss += gradient[i] * gradient[i] / 2;
    }

    /* The answer keeps the round and the size of the parameters. */
    frame.type = RGD_FLOAT32;
    frame.flags = RGD_ACK;
    status = rgd_pack(message, sizeof message, &size, &frame, gradient);
    if (status != RGD_OK) return fail("the gradient", status);
    return fwrite(message, 1, size, stdout) != size;
}

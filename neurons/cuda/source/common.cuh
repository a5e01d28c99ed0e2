// `Real` and the codes of the functions are declared before this file; see kernels.py.
//
// A thread does one item. No kernel uses shared memory or atomics, so the order of the threads
// cannot change a result, and the same source runs on a CPU in the tests.

#define KERNEL(name, ...) extern "C" __global__ void name(int items, __VA_ARGS__)

#define ITEM(i)                                            \
    const int i = blockIdx.x * blockDim.x + threadIdx.x;   \
    if (i >= items) return

// The integers of `Window.numbers`. Images are stored as (sample, row, column, channel).
#define WINDOW                                                          \
    int height, int width, int channels, int out_height, int out_width, \
    int tall, int wide, int down, int across, int top, int left

struct Place { int sample, row, column, channel; };

__device__ inline Place place_of(unsigned i, unsigned height, unsigned width, unsigned channels) {
    const unsigned pixel = i / channels, line = pixel / width;
    return {int(line / height), int(line % height), int(pixel % width), int(i % channels)};
}

struct Range { int first, end; };

// The inputs that one window covers, along one axis.
__device__ inline Range covered(int output, int kernel, int stride, int padding, int size) {
    const int start = output * stride - padding;
    return {max(start, 0), min(start + kernel, size)};
}

// The windows that cover one input, along one axis.
__device__ inline Range covering(int position, int kernel, int stride, int padding, int outputs) {
    const int reach = position + padding;
    return {max(reach - kernel + stride, 0) / stride, min(reach / stride + 1, outputs)};
}

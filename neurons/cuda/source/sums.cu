// Long sums, in float64 and in a fixed order. Many threads each write a part, `gather_parts` adds
// parts together until few are left, and the kernel that needs the sum adds up the rest.

__device__ inline double total_of(const double* parts, int count, int width, int column) {
    double total = 0;
    for (int part = 0; part < count; part++) total += parts[part * width + column];
    return total;
}

// Both arrays have rows of one width, so an item meets its own column at every stride.
KERNEL(gather_parts, double* fewer, const double* parts, int size) {
    ITEM(i);
    double total = 0;
    for (int j = i; j < size; j += items) total += parts[j];
    fewer[i] = total;
}

KERNEL(square_parts, double* parts, const Real* x, int size, double factor) {
    ITEM(i);
    double total = 0;
    for (int j = i; j < size; j += items) total += double(x[j]) * x[j];
    parts[i] = factor * factor * total;
}

// Sums by channel of a - a_shift and, unless b is null, of its product with b - b_shift.
// A part is a row of the first kind, and then a row of the second.
KERNEL(channel_parts, double* parts, const Real* a, const Real* a_shift,
       const Real* b, const Real* b_shift, int size, int channels) {
    ITEM(i);
    const int c = i % channels;
    const double from_a = a_shift ? a_shift[c] : 0, from_b = b ? b_shift[c] : 0;
    double plain = 0, product = 0;
    for (int j = i; j < size; j += items) {
        plain += a[j] - from_a;
        if (b) product += (a[j] - from_a) * (b[j] - from_b);
    }
    parts[2 * (i - c) + c] = plain, parts[2 * (i - c) + channels + c] = product;
}

KERNEL(finish_sum, double* out, const double* parts, int count) {
    ITEM(i);
    out[0] = total_of(parts, count, 1, 0);
}

KERNEL(finish_bias, Real* gradient, const double* parts, int count, double gain) {
    ITEM(c);
    gradient[c] = gain * total_of(parts, count, 2 * items, c);
}

// A part is a row with a column for each sample. Neighbouring threads read neighbouring values.
KERNEL(sample_parts, double* parts, int count, const Real* values, int senders) {
    ITEM(i);
    const int sample = i / count, part = i % count;
    double total = 0;
    for (int j = part; j < senders; j += count) total += values[sample * senders + j];
    parts[part * (items / count) + sample] = total;
}

KERNEL(finish_samples, Real* out, int receivers, const double* parts, int count) {
    ITEM(i);
    out[i] = Real(total_of(parts, count, items / receivers, i / receivers));
}

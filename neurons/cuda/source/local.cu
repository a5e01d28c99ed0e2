// A locally connected layer. Its weights are stored as (position, row, column, input, output), so
// in a prediction and in learning, neighbouring threads touch neighbouring weights.

KERNEL(local_predict, Real* y, const Real* x, const Real* weights, const Real* biases, int outputs,
       WINDOW) {
    ITEM(i);
    const Place out = place_of(i, out_height, out_width, outputs);
    const int position = out.row * out_width + out.column;
    const Range rows = covered(out.row, tall, down, top, height);
    const Range columns = covered(out.column, wide, across, left, width);
    Real total = biases ? biases[position * outputs + out.channel] : Real(0);
    for (int row = rows.first; row < rows.end; row++)
        for (int column = columns.first; column < columns.end; column++) {
            const int tap = (row + top - out.row * down) * wide + column + left - out.column * across;
            const Real* pixel = x + ((out.sample * height + row) * width + column) * channels;
            const Real* kernel = weights + (position * tall * wide + tap) * channels * outputs;
            for (int c = 0; c < channels; c++) total += pixel[c] * kernel[c * outputs + out.channel];
        }
    y[i] = total;
}

KERNEL(local_feed_back, Real* dx, const Real* dy, const Real* weights, int outputs, WINDOW) {
    ITEM(i);
    const Place in = place_of(i, height, width, channels);
    const Range rows = covering(in.row, tall, down, top, out_height);
    const Range columns = covering(in.column, wide, across, left, out_width);
    Real total = 0;
    for (int row = rows.first; row < rows.end; row++)
        for (int column = columns.first; column < columns.end; column++) {
            const int position = row * out_width + column;
            const int tap = (in.row + top - row * down) * wide + in.column + left - column * across;
            const Real* errors = dy + (in.sample * out_height * out_width + position) * outputs;
            const Real* kernel = weights + ((position * tall * wide + tap) * channels + in.channel) * outputs;
            for (int o = 0; o < outputs; o++) total += errors[o] * kernel[o];
        }
    dx[i] = total;
}

KERNEL(local_learn, Real* gradient, const Real* x, const Real* dy, int samples, double gain,
       int outputs, WINDOW) {
    ITEM(i);
    const Place tap = place_of(i / outputs, tall, wide, channels);  // its sample is the position
    const int row = tap.sample / out_width * down - top + tap.row;
    const int column = tap.sample % out_width * across - left + tap.column;
    Real total = 0;
    if (row >= 0 && row < height && column >= 0 && column < width)
        for (int sample = 0; sample < samples; sample++)
            total += x[((sample * height + row) * width + column) * channels + tap.channel]
                   * dy[(sample * out_height * out_width + tap.sample) * outputs + i % outputs];
    gradient[i] = Real(gain) * total;
}

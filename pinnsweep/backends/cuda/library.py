"""The fixed part of every kernel's CUDA C++: products, sums and Adam's loop.

It expects `real`, `THREADS`, `GROUPS`, `SIZE`, `GRADIENT`, `FIXED` and `FIXED_SIZE` before it.
Shared memory `s` holds the weights, their gradient and the loss, the untrained numbers, and then
the buffers. A buffer is [row, column, point]. Every sum has a fixed order, so runs repeat.
"""

ROUTINES = r"""
extern __shared__ __align__(16) real s[];
#define ROUTINE __device__ __forceinline__ void
// Layers of one shape share a product's code, which is then compiled once. It takes places in
// packs, from which the compiler can tell that they are aligned.
#define PRODUCT __device__ __noinline__ void

const int PACK = 16 / sizeof(real);
template <int N> struct __align__(N * sizeof(real)) Pack { real at[N]; };

// Rows are an odd number of packs apart, so that neighbouring ones lie in different banks.
__device__ constexpr int stride(int numbers) { return (numbers / PACK | 1) * PACK; }

// out = matrix @ in, or out += that. A thread takes TALL rows of all columns at one point. The
// last rows' threads may read past the matrix, and store nothing of that.
template <int ROWS, int INNER, int COLUMNS, int POINTS, int TALL, bool ADD, int DOWN, int ACROSS,
          int REST>
PRODUCT multiply(int out_pack, int in_pack, int matrix_pack) {
  real *out = s + out_pack * PACK;
  const real *in = s + in_pack * PACK, *matrix = s + matrix_pack * PACK + REST;
  const int STRIDE = stride(COLUMNS * POINTS);
  for (unsigned task = threadIdx.x; task < (ROWS + TALL - 1) / TALL * POINTS; task += THREADS) {
    const int row = task / POINTS * TALL, p = task % POINTS;
    real sum[TALL][COLUMNS] = {};
    #pragma unroll 8
    for (int k = 0; k < INNER; k++)
      #pragma unroll
      for (int c = 0; c < COLUMNS; c++)
        #pragma unroll
        for (int i = 0; i < TALL; i++)
          sum[i][c] += matrix[(row + i) * DOWN + k * ACROSS] * in[k * STRIDE + c * POINTS + p];
    #pragma unroll
    for (int i = 0; i < TALL; i++)
      #pragma unroll
      for (int c = 0; c < COLUMNS; c++)
        if (ROWS % TALL == 0 || row + i < ROWS) {
          real &target = out[(row + i) * STRIDE + c * POINTS + p];
          target = ADD ? target + sum[i][c] : sum[i][c];
        }
  }
}

// matrix += left @ right.T, for rows of LENGTH numbers. A thread takes TALL by WIDE entries, over
// one of PARTS parts of that length. The parts are added in turn.
template <int ROWS, int INNER, int LENGTH, int TALL, int WIDE, int PARTS>
PRODUCT outer(int left_pack, int right_pack, int place, int down) {
  const real *left = s + left_pack * PACK, *right = s + right_pack * PACK;
  real *matrix = s + place;
  const int DOWN = (ROWS + TALL - 1) / TALL, ACROSS = (INNER + WIDE - 1) / WIDE;
  const int STRIDE = stride(LENGTH), TILES = DOWN * ACROSS;
  for (int first = 0; first < TILES * PARTS; first += THREADS) {
    const unsigned task = first + threadIdx.x;
    const int part = task / TILES, i = task % TILES / ACROSS, j = task % ACROSS;
    real sum[TALL][WIDE] = {};
    if (part < PARTS) {
      #pragma unroll 2
      for (int step = 0; step < LENGTH / PARTS; step += PACK) {
        const int n = part * (LENGTH / PARTS) + step;
        Pack<PACK> x[TALL], y[WIDE];
        #pragma unroll
        for (int a = 0; a < TALL; a++)
          x[a] = *(const Pack<PACK> *)(left + min(i + a * DOWN, ROWS - 1) * STRIDE + n);
        #pragma unroll
        for (int b = 0; b < WIDE; b++)
          y[b] = *(const Pack<PACK> *)(right + min(j + b * ACROSS, INNER - 1) * STRIDE + n);
        #pragma unroll
        for (int v = 0; v < PACK; v++)
          #pragma unroll
          for (int a = 0; a < TALL; a++)
            #pragma unroll
            for (int b = 0; b < WIDE; b++) sum[a][b] += x[a].at[v] * y[b].at[v];
      }
    }
    #pragma unroll 1
    for (int turn = 0; turn < PARTS; turn++) {
      if (turn) __syncthreads();
      if (part != turn) continue;
      #pragma unroll
      for (int a = 0; a < TALL; a++)
        #pragma unroll
        for (int b = 0; b < WIDE; b++)
          if (i + a * DOWN < ROWS && j + b * ACROSS < INNER)
            matrix[(i + a * DOWN) * down + j + b * ACROSS] += sum[a][b];
    }
  }
}

// Add each row's sum over the points to out[row * STEP]. Work starts at thread FIRST.
template <int ROWS, int POINTS, int STEP, int FIRST>
ROUTINE add_points(real *out, const real *in) {
  const int TASKS = STEP ? ROWS : 1;
  for (unsigned task = (threadIdx.x + THREADS - FIRST) % THREADS; task < TASKS; task += THREADS) {
    Pack<PACK> sum = {};
    for (int row = task; row < ROWS; row += TASKS)
      #pragma unroll
      for (int p = 0; p < POINTS; p += PACK) {
        const Pack<PACK> x = *(const Pack<PACK> *)(in + row * stride(POINTS) + p);
        #pragma unroll
        for (int v = 0; v < PACK; v++) sum.at[v] += x.at[v];
      }
    #pragma unroll
    for (int v = 1; v < PACK; v++) sum.at[0] += sum.at[v];
    out[task * STEP] += sum.at[0];
  }
}

// Add the sum of the rows to `out`, which is one column of one row. Work starts at thread FIRST.
template <int ROWS, int POINTS, int FIRST>
ROUTINE add_rows(real *out, const real *in) {
  const unsigned p = (threadIdx.x + THREADS - FIRST) % THREADS;
  if (p >= POINTS) return;
  real sum = out[p];
  #pragma unroll 8
  for (int row = 0; row < ROWS; row++) sum += in[row * stride(POINTS) + p];
  out[p] = sum;
}

ROUTINE clear(real *out, int count) {
  for (int i = threadIdx.x; i < count; i += THREADS) out[i] = 0;
}

ROUTINE copy(real *out, const real *in, int count) {
  for (int i = threadIdx.x; i < count; i += THREADS) out[i] = in[i];
}

// Arrays have a leading axis of runs. `FusedStack` fills this in, field by field.
struct Job {
  real *state;          // [3, SIZE]: the weights and both moments
  const real *data;     // [length]: the untrained numbers, then each group's shares and points
  real *gradients;      // [shards, SIZE + 1], if there are several shards
  real *losses;         // [steps]
  const real *rates;    // [steps]
  const int *draws;     // [steps]
  long long *progress;  // [2]: the steps that the moments have seen, and the steps to take
  long long length, steps, shards, decayed;
  long long counts[GROUPS], shares[GROUPS], points[GROUPS];  // the last two are places in `data`
  double decoupled, beta1, beta2, eps, clip, weight_decay;
};
"""

# Follows the generated `add_gradient(job, data, draw, shard)`.
ENTRIES = r"""
__shared__ double squares[THREADS];

// Return the factor that shrinks the gradient to a norm of at most `limit`.
__device__ __forceinline__ real shrinkage(double limit) {
  double sum = 0;
  for (int i = threadIdx.x; i < SIZE; i += THREADS)
    sum += double(s[GRADIENT + i]) * s[GRADIENT + i];
  squares[threadIdx.x] = sum;
  for (int half = THREADS / 2; half; half /= 2) {
    __syncthreads();
    if (threadIdx.x < half) squares[threadIdx.x] += squares[threadIdx.x + half];
  }
  __syncthreads();
  return squares[0] > limit * limit ? real(limit / sqrt(squares[0])) : real(1);
}

// One block for each run takes steps `first` to `last - 1`, as `AdamSteps` defines them. With
// several shards it takes only one, whose gradients `shard_gradient` has left.
extern "C" __global__ void __launch_bounds__(THREADS) take_steps(Job job, int first, int last) {
  const long long run = blockIdx.x, done = job.progress[2 * run];
  last = min(last, int(job.progress[2 * run + 1]));
  if (first >= last) return;
  real *w = job.state + 3 * SIZE * run;
  real *__restrict__ mean = w + SIZE, *__restrict__ square = w + 2 * SIZE;
  const real *data = job.data + job.length * run;
  const real pull = 1 - job.beta1, keep = job.beta2, gain = 1 - job.beta2, eps = job.eps;
  const real log1 = log(job.beta1), log2 = log(job.beta2), decay = job.weight_decay;
  copy(s, w, SIZE);
  copy(s + FIXED, data, FIXED_SIZE);
  for (int step = first; step < last; step++) {
    const long long now = run * job.steps + step;
    const real rate = job.rates[now], seen = done + step + 1;
#if SHARDED
    for (int i = threadIdx.x; i <= SIZE; i += THREADS) {
      real sum = 0;
      #pragma unroll 16
      for (int shard = 0; shard < job.shards; shard++)
        sum += job.gradients[(run * job.shards + shard) * (SIZE + 1) + i];
      s[GRADIENT + i] = sum;
    }
    __syncthreads();
#else
    clear(s + GRADIENT, SIZE + 1);
    __syncthreads();
    add_gradient(job, data, job.draws[now], 0, 1);
#endif
    const real loss = s[GRADIENT + SIZE];
    if (threadIdx.x == 0) job.losses[now] = loss;
    if (!isfinite(loss)) {
      if (threadIdx.x == 0) job.progress[2 * run + 1] = 0;
      break;
    }
    const real factor = job.clip > 0 ? shrinkage(job.clip) : real(1);
    const real length = -rate / expm1(seen * log1), unbias = 1 / sqrt(-expm1(seen * log2));
    #pragma unroll 4
    for (int i = threadIdx.x; i < SIZE; i += THREADS) {
      real weight = s[i], g = factor * s[GRADIENT + i];
      if (decay != 0 && i < job.decayed) {
        if (job.decoupled) weight *= 1 - rate * decay;
        else g += decay * weight;
      }
      const real m = mean[i] + pull * (g - mean[i]), v = keep * square[i] + gain * g * g;
      mean[i] = m, square[i] = v;
      s[i] = weight - length * m / (sqrt(v) * unbias + eps);
    }
    __syncthreads();
  }
  copy(w, s, SIZE);
}

#if SHARDED
// One block for each shard of each run finds that shard's part of one step's gradient.
extern "C" __global__ void __launch_bounds__(THREADS) shard_gradient(Job job, int step, int) {
  const long long run = blockIdx.x / job.shards;
  if (step >= job.progress[2 * run + 1]) return;
  const real *data = job.data + job.length * run;
  copy(s, job.state + 3 * SIZE * run, SIZE);
  copy(s + FIXED, data, FIXED_SIZE);
  clear(s + GRADIENT, SIZE + 1);
  __syncthreads();
  add_gradient(job, data, job.draws[run * job.steps + step], blockIdx.x % job.shards, job.shards);
  copy(job.gradients + blockIdx.x * (SIZE + 1LL), s + GRADIENT, SIZE + 1);
}
#endif
"""

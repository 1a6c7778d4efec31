/* A two-dimensional Fourier transform over slabs of rows. The transpose between its two passes is
 * on the stream, so the host waits only at the end. docs/streams.md says how to build it. */
#include "gpu.h"

#include <gpuccl.h>
#include <math.h>

enum { rows = 32, wave_x = 5, wave_y = 3 };

/* A slab has one square of rows x rows complex numbers for each rank. */
typedef struct {
  double *from, *to;
  int rank, length;
} Pass;

#define AT(row, column) ((size_t)2 * (((column) / rows * rows + (row)) * rows + (column) % rows))

KERNEL(make_wave, Pass) {
  const int row = i / a.length;
  const int column = i % a.length;
  const double angle = 2 * M_PI * (wave_x * column + wave_y * (a.rank * rows + row)) / a.length;
  a.to[AT(row, column)] = cos(angle);
  a.to[AT(row, column) + 1] = sin(angle);
}

/* By the definition, where a real program would call its FFT library. It transposes each square. */
KERNEL(transform_rows, Pass) {
  const int row = i / a.length;
  const int frequency = i % a.length;
  double real = 0;
  double imaginary = 0;
  for (int column = 0; column < a.length; ++column) {
    const double *value = a.from + AT(row, column);
    const double angle = -2 * M_PI * (frequency * column % a.length) / a.length;
    real += value[0] * cos(angle) - value[1] * sin(angle);
    imaginary += value[0] * sin(angle) + value[1] * cos(angle);
  }
  double *result = a.to + AT(frequency % rows, frequency / rows * rows + row);
  result[0] = real / a.length;
  result[1] = imaginary / a.length;
}

int main(int argc, char **argv) {
  int level = 0;
  int rank = 0;
  int ranks = 0;
  MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &level);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  Stream stream = open_stream(rank);
  const int points = rows * rows * ranks;
  const size_t numbers = (size_t)2 * points;
  const Pass pass = {allocate(numbers), allocate(numbers), rank, rows * ranks};
  const Pass back = {pass.to, pass.from, rank, pass.length};

  LAUNCH(make_wave, points, back, stream);
  for (int dimension = 0; dimension < 2; ++dimension) {
    LAUNCH(transform_rows, points, pass, stream);
    gpuccl_alltoall_enqueue(pass.to, rows * rows, MPI_C_DOUBLE_COMPLEX, pass.from, rows * rows,
                            MPI_C_DOUBLE_COMPLEX, MPI_COMM_WORLD, stream);
  }

  double *spectrum = (double *)malloc(numbers * sizeof(double));
  download(spectrum, pass.from, numbers, stream);
  spectrum[AT(wave_y, wave_x)] -= rank == 0;
  double error = 0;
  for (size_t i = 0; i < numbers; ++i) {
    error += fabs(spectrum[i]);
  }
  free(spectrum);
  MPI_Allreduce(MPI_IN_PLACE, &error, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
  const int right = error < 1e-9;
  if (rank == 0) {
    printf("The spectrum %s one peak, with an error of %.1e\n", right ? "is" : "is not", error);
  }
  MPI_Finalize();
  return !right;
}

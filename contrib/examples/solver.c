/* Conjugate gradients on a tridiagonal system: with blocking MPI calls, and then as a graph, in
 * which the host waits for nothing. docs/streams.md says how to build it. */
#include "gpu.h"

#include <gpuccl.h>
#include <math.h>

enum { rows = 4096, iterations = 30 };
enum { residual, curvature, next_residual, scalars };

typedef struct {
  /* p has its neighbours' values at either end. */
  double *x, *r, *p, *q, *dots;
  int left, right;
} Solver;

KERNEL(start, Solver) {
  /* The solution is all ones. */
  const int ends = (i == 0 && a.left < 0) + (i == rows - 1 && a.right < 0);
  a.x[i] = 0;
  a.r[i] = a.p[i + 1] = 2 + ends;
  ADD(a.dots[next_residual], a.r[i] * a.r[i]);
}
KERNEL(multiply, Solver) {
  a.q[i] = 4 * a.p[i + 1] - (i > 0 || a.left >= 0 ? a.p[i] : 0) -
           (i < rows - 1 || a.right >= 0 ? a.p[i + 2] : 0);
  ADD(a.dots[curvature], a.p[i + 1] * a.q[i]);
}
KERNEL(descend, Solver) {
  const double step = a.dots[residual] / a.dots[curvature];
  a.x[i] += step * a.p[i + 1];
  a.r[i] -= step * a.q[i];
  ADD(a.dots[next_residual], a.r[i] * a.r[i]);
}
KERNEL(turn, Solver) {
  a.p[i + 1] = a.r[i] + a.dots[next_residual] / a.dots[residual] * a.p[i + 1];
}
KERNEL(move_on, Solver) {
  a.dots[i + residual] = a.dots[next_residual];
  a.dots[curvature] = a.dots[next_residual] = 0;
}

static void sum(double *dot, MPI_Comm line, Stream stream, int blocking) {
  if (blocking) {
    wait_for(stream);
    MPI_Allreduce(MPI_IN_PLACE, dot, 1, MPI_DOUBLE, MPI_SUM, line);
  } else {
    gpuccl_allreduce_enqueue(MPI_IN_PLACE, dot, 1, MPI_DOUBLE, MPI_SUM, line, stream);
  }
}

static void exchange_ends(Solver s, MPI_Comm line, Stream stream, int blocking) {
  if (blocking) {
    const int ones[] = {1, 1};
    const int own[] = {0, rows - 1};
    const int theirs[] = {0, rows + 1};
    wait_for(stream);
    MPI_Neighbor_alltoallv(s.p + 1, ones, own, MPI_DOUBLE, s.p, ones, theirs, MPI_DOUBLE, line);
  } else {
    gpuccl_group_start();
    gpuccl_send_enqueue(s.p + 1, 1, MPI_DOUBLE, s.left, 0, line, stream);
    gpuccl_send_enqueue(s.p + rows, 1, MPI_DOUBLE, s.right, 0, line, stream);
    gpuccl_recv_enqueue(s.p, 1, MPI_DOUBLE, s.left, 0, line, stream);
    gpuccl_recv_enqueue(s.p + rows + 1, 1, MPI_DOUBLE, s.right, 0, line, stream);
    gpuccl_group_end();
  }
}

static void iterate(Solver s, MPI_Comm line, Stream stream, int blocking) {
  exchange_ends(s, line, stream, blocking);
  LAUNCH(multiply, rows, s, stream);
  sum(&s.dots[curvature], line, stream, blocking);
  LAUNCH(descend, rows, s, stream);
  sum(&s.dots[next_residual], line, stream, blocking);
  LAUNCH(turn, rows, s, stream);
  LAUNCH(move_on, 1, s, stream);
}

/* Returns the sum of the errors. */
static double solve(Solver s, MPI_Comm line, Stream stream, int blocking) {
  LAUNCH(move_on, 1, s, stream);
  LAUNCH(start, rows, s, stream);
  sum(&s.dots[next_residual], line, stream, blocking);
  LAUNCH(move_on, 1, s, stream);
  if (blocking) {
    for (int i = 0; i < iterations; ++i) {
      iterate(s, line, stream, blocking);
    }
  } else {
    begin_capture(stream);
    iterate(s, line, stream, blocking);
    Graph graph = end_capture(stream);
    for (int i = 0; i < iterations; ++i) {
      replay(graph, stream);
    }
    destroy_graph(graph);
  }
  static double x[rows];
  download(x, s.x, rows, stream);
  double error = 0;
  for (int i = 0; i < rows; ++i) {
    error += fabs(x[i] - 1);
  }
  MPI_Allreduce(MPI_IN_PLACE, &error, 1, MPI_DOUBLE, MPI_SUM, line);
  return error;
}

int main(int argc, char **argv) {
  int level = 0;
  int rank = 0;
  int ranks = 0;
  const int periodic = 0;
  MPI_Comm line = MPI_COMM_NULL;
  MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &level);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  MPI_Cart_create(MPI_COMM_WORLD, 1, &ranks, &periodic, 0, &line);
  Stream stream = open_stream(rank);
  Solver s = {
      allocate(rows), allocate(rows), allocate(rows + 2), allocate(rows), allocate(scalars), 0, 0};
  MPI_Cart_shift(line, 0, 1, &s.left, &s.right);

  int wrong = 0;
  for (int blocking = 1; blocking >= 0; --blocking) {
    const double error = solve(s, line, stream, blocking);
    const int solved = error < 1e-9;
    wrong |= !solved;
    if (rank == 0) {
      printf("%s: %s, with an error of %.1e\n", blocking ? "Blocking" : "As a graph",
             solved ? "solved" : "not solved", error);
    }
  }
  MPI_Finalize();
  return wrong;
}

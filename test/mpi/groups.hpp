// Communicators of each kind, over all ranks.
#pragma once

#include <mpi.h>

/// Open at one end and a ring in the other dimension, so that it has MPI_PROC_NULL and double
/// edges.
MPI_Comm make_grid();
MPI_Comm make_line();
/// A directed graph with self edges, double edges, and perhaps ranks with no edge at all.
MPI_Comm make_graph(unsigned seed);
/// A graph in which the ranks from `first` on form a ring, and those before have no edge.
MPI_Comm make_ring_from(int first);
/// Even ranks against odd ones.
MPI_Comm make_intercommunicator();

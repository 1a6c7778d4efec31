/* Initialisers of a gpuccl_arguments. */
#ifndef GPUCCL_MCA_ARGUMENTS_H
#define GPUCCL_MCA_ARGUMENTS_H

#define EVEN(buffer, n, t)                                                                         \
  { .base = (void *)(buffer), .count = (n), .type = (t) }
/* These take gpuccl_numbers. */
#define UNEVEN(buffer, n, at, t)                                                                   \
  { .base = (void *)(buffer), .counts = (n), .displacements = (at), .type = (t) }
#define MIXED(buffer, n, at, t)                                                                    \
  { .base = (void *)(buffer), .counts = (n), .displacements = (at), .types = (void *const *)(t) }

#define INTS(array) ((struct gpuccl_numbers){array, false})

#endif

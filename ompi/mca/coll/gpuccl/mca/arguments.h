/* Initialisers of a gpuccl_arguments. */
#ifndef GPUCCL_MCA_ARGUMENTS_H
#define GPUCCL_MCA_ARGUMENTS_H

#define EVEN(buffer, n, t)                                                                         \
  { .base = (void *)(buffer), .count = (n), .type = (t) }
#define UNEVEN(buffer, n, at, t)                                                                   \
  { .base = (void *)(buffer), .counts = (n), .displacements = (at), .type = (t) }
#define MIXED(buffer, n, field, at, t)                                                             \
  { .base = (void *)(buffer), .counts = (n), .field = (at), .types = (void *const *)(t) }

#endif

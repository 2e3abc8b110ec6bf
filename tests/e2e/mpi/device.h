/* Stands in for a GPU and for an MPI that knows of it. The CPU cannot touch a device pointer, but
 * MPI_Sendrecv and the collectives take one. */
#pragma once

#include <stddef.h>

/* Zeroed, and never freed. */
void* device_allocate(size_t bytes);

/* Where the test reads and writes that memory. Any other pointer is returned as it is. */
void* host_view(const void* pointer);

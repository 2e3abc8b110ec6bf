// How this library stands between a program and its MPI.
//
// It replaces each call under both its names. The Fortran bindings of Open MPI and MPICH turn their
// arguments into C's and call the PMPI_ name, so that catches Fortran in all its forms. It also
// catches what a profiler in front of this library passes on.
#pragma once

#include <dlfcn.h>
#include <mpi.h>

#include "sumbox.h"

// Follows the definition of MPI_name.
#define ALSO_REPLACE_PMPI(name) \
  SUMBOX_API decltype(MPI_##name) PMPI_##name __attribute__((alias("MPI_" #name)))

// MPI's own function, for a call that this library replaces. The others are called as PMPI_name.
#define NATIVE(name)                                                               \
  ([] {                                                                            \
    static const auto function =                                                   \
        reinterpret_cast<decltype(&PMPI_##name)>(dlsym(RTLD_NEXT, "PMPI_" #name)); \
    return function;                                                               \
  }())

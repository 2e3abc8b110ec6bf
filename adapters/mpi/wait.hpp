#pragma once

#include "sumbox.h"

namespace sumbox::mpi {

// Waits for a final status, and keeps MPI moving meanwhile: another rank may have to finish
// receiving from this one before it comes to the collective.
sumbox_status wait_with_progress(sumbox_group* group, sumbox_ticket ticket);

}  // namespace sumbox::mpi

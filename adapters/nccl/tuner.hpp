// Sends a collective to the box where that should be faster, and leaves the rest to NCCL.
//
// All ranks must choose alike, and most never talk to the box. So the choice rests on sizes alone,
// and a box that is too small for the job is turned down when the group forms.
#pragma once

namespace sumbox::nccl {

// Null if there is no such version.
const void* tuner(int version);

}  // namespace sumbox::nccl

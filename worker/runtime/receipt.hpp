#pragma once

namespace sumbox {

// Tells sumbox-run, if it started this process, that its job has joined a box.
void send_receipt();

}  // namespace sumbox

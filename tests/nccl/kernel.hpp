#pragma once

#include <cstddef>

// Keeps a kernel's arguments, for mock_start_kernel().
void remember_launch(const void* arguments, size_t bytes);

#pragma once

#include <span>

namespace sumbox::xdp {

// The ELF file that clang made of steer.bpf.c.
std::span<const char> program_object();

}  // namespace sumbox::xdp

#include "net/xdp/object.hpp"

asm(".pushsection .rodata\n"
    ".balign 8\n"
    "sumbox_xdp_start: .incbin \"" SUMBOX_XDP_OBJECT
    "\"\n"
    "sumbox_xdp_end:\n"
    ".popsection");

extern "C" [[gnu::visibility("hidden")]] const char sumbox_xdp_start[], sumbox_xdp_end[];

namespace sumbox::xdp {

std::span<const char> program_object() { return {+sumbox_xdp_start, +sumbox_xdp_end}; }

}  // namespace sumbox::xdp

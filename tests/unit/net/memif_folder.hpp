#pragma once

#include <filesystem>

#include "private_network.hpp"

namespace sumbox::test {

// The settings of a memif port, whose socket is in a temporary folder.
struct MemifFolder {
  MemifFolder() {
    std::string name = std::filesystem::temp_directory_path() / "sumbox-memif-XXXXXX";
    REQUIRE(mkdtemp(name.data()) != nullptr);
    folder = name;
    settings.device = folder / "socket";
  }
  ~MemifFolder() { std::filesystem::remove_all(folder); }

  std::filesystem::path folder;
  PortSettings settings = box_port(Driver::memif);
};

}  // namespace sumbox::test

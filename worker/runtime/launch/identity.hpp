// Which ranks are one job, and what operators call it. docs/settings.md gives the rules.
#pragma once

#include <optional>
#include <string>

#include "worker/runtime/settings.hpp"

namespace sumbox {

// One start of a job.
struct Launch {
  // The label is the name.
  static Launch named(const std::string& name);
  // The label is `title` and a few digits of the id, as in train.py-3fa9c2.
  static Launch titled(const std::string& id, const std::string& title);
  static Launch of_this_program(const std::string& id);

  std::string id;          // the same on all its ranks, and on no others
  std::string label;       // for a job that has no name
  bool is_shared = false;  // other jobs may have that id too, so it needs a name or a key
};

// 32 hex digits.
std::string fingerprint(const std::string& text);

// What the job's owner knows it by: its name and id in Slurm, or else `program`.
std::string job_title(const std::string& program);

// The launch that this process is part of, or nothing if it was started by hand. `is_named` says
// that a job name or a key keeps its ranks apart too. Throws WorkerError.
std::optional<Launch> find_launch(const BoxName& box, bool is_named);

// Sets the join's launch, and its job if that is empty. Throws WorkerError if nothing would keep
// its ranks apart from another job's.
void identify_job(message::Join& join, const std::optional<Launch>& launch);

}  // namespace sumbox

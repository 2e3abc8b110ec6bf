#include "worker/runtime/launch/identity.hpp"

#include <fmt/format.h>
#include <sodium.h>

#include <algorithm>
#include <array>
#include <span>

#include "base/text.hpp"
#include "worker/runtime/launch/process.hpp"
#include "worker/runtime/variables.hpp"

namespace sumbox {
namespace {

constexpr size_t kMaxTitleBytes = 64;
constexpr size_t kLabelDigits = 6;

// One word that can be typed after sumboxctl with no quotes, and that is not taken for an option.
std::string as_word(std::string_view text) {
  // What is cut or is not UTF-8 becomes \xNN, and only ASCII is replaced after that.
  std::string word = printable(printable(text).substr(0, kMaxTitleBytes));
  std::ranges::replace_if(
      word,
      [](char c) {
        return std::string_view(" !\"#$&'()*;<>?[\\]`{|}~").find(c) != std::string_view::npos;
      },
      '_');
  if (word.starts_with('-')) word[0] = '_';
  return word;
}

}  // namespace

Launch Launch::named(const std::string& name) {
  const std::string word = as_word(name);
  return word == name ? Launch{name, name} : titled(name, word);
}

Launch Launch::titled(const std::string& id, const std::string& title) {
  return {id, as_word(title) + '-' + fingerprint(id).substr(0, kLabelDigits)};
}

Launch Launch::of_this_program(const std::string& id) {
  return titled(id, job_title(program_name()));
}

std::string fingerprint(const std::string& text) {
  std::array<unsigned char, crypto_hash_sha256_BYTES> hash{};
  crypto_hash_sha256(hash.data(), reinterpret_cast<const unsigned char*>(text.data()), text.size());
  return fmt::format("{:02x}", fmt::join(std::span(hash).first<16>(), ""));
}

std::string job_title(const std::string& program) {
  std::optional<std::string> id = from_environment("SLURM_JOB_ID");
  if (!id) return program;
  const auto array = from_environment("SLURM_ARRAY_JOB_ID");
  const auto task = from_environment("SLURM_ARRAY_TASK_ID");
  if (array && task) id = *array + '_' + *task;  // as squeue shows it
  const std::string name = from_environment("SLURM_JOB_NAME").value_or(program);
  return name.substr(0, kMaxTitleBytes / 2) + '-' + *id;
}

void identify_job(message::Join& join, const std::optional<Launch>& launch) {
  if ((!launch || launch->is_shared) && join.job.empty() && join.key.empty()) {
    reject(
        "nothing tells these {} ranks from another job's: set SUMBOX_JOB to a name that no other "
        "running job has, or start them with torchrun, mpirun or srun",
        join.size);
  }
  // A name keeps groups apart within a launch too. With neither, each key is a job of its own.
  const std::string id = launch ? launch->id : "";
  const std::string key = launch || !join.job.empty() ? "" : join.key;
  join.launch = fingerprint(id + '\0' + join.job + '\0' + key);
  if (join.job.empty()) join.job = launch.value_or(Launch::named(key)).label;
}

}  // namespace sumbox

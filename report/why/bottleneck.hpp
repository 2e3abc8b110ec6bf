#pragma once

#include "report/why/stream_evidence.hpp"

namespace sumbox {

// What held a job back while it was sending: the first of the rules below that finds its sign.
Finding find_bottleneck(const StreamEvidence& stream);

namespace rule {

inline constexpr double kFull = 0.85;
inline constexpr double kFullCore = 0.75;  // its busy time leaves out waking
inline constexpr double kHeavyLoss = 0.02;
inline constexpr double kLongQueueSeconds = 0.001;
inline constexpr double kQueueStandsOut = 4;  // times that of the median rail

// capacity_rules.cpp: something whose rate is known is full.
std::optional<Finding> at_its_allocation(const StreamEvidence& stream);
std::optional<Finding> paced_chunk_by_chunk(const StreamEvidence& stream);
std::optional<Finding> full_link(const StreamEvidence& stream);
std::optional<Finding> full_port(const StreamEvidence& stream);
std::optional<Finding> full_core(const StreamEvidence& stream);

// path_rules.cpp: the way to the box loses or delays packets.
std::optional<Finding> loss_above(const StreamEvidence& stream, double share);
std::optional<Finding> standing_queue(const StreamEvidence& stream);
std::optional<Finding> full_flight(const StreamEvidence& stream);

}  // namespace rule
}  // namespace sumbox

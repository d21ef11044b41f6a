// Reads a topology file for hwloc, which itself gives no reason when it refuses one.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace rf {

inline constexpr size_t kMaxTopologyFileBytes = size_t{32} << 20;

/// The file's XML. Throws rfInvalidArgument with the cause if it cannot be an hwloc export.
std::string read_topology_xml(const std::string& path);

/// The likeliest reason why hwloc refused that XML, with the remedy.
std::string why_refused(std::string_view xml);

/// Throws rfInvalidArgument: the file's name, then `complaint`.
[[noreturn]] void refuse_file(const std::string& path, std::string_view complaint);

}  // namespace rf

#include "topology/xml_file.hpp"

#include <fcntl.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <system_error>

#include "base/error.hpp"
#include "base/fd.hpp"

namespace rf {
namespace {

constexpr std::string_view kRemedy = "write one with `lstopo --whole-io --of xml FILE`";
constexpr std::string_view kSpace = " \t\r\n";

std::string read_whole(const std::string& path) {
  const auto refuse_errno = [&] {
    refuse_file(path, "cannot be read: " + std::generic_category().message(errno));
  };
  const Fd file(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file) refuse_errno();
  std::string content;
  std::array<char, 16384> block{};
  for (;;) {
    const ssize_t got = ::read(file.get(), block.data(), block.size());
    if (got == 0) return content;
    if (got < 0 && errno != EINTR) refuse_errno();
    if (got > 0) content.append(block.data(), static_cast<size_t>(got));
    if (content.size() > kMaxTopologyFileBytes) {
      refuse_file(path, text("is larger than the limit of {} MiB", kMaxTopologyFileBytes >> 20));
    }
  }
}

/// PowerShell's `>` writes UTF-16. Only names can hold more than ASCII, so '?' serves for the rest.
std::string from_utf16(std::string_view bytes) {
  const size_t low = bytes.front() == '\xff' ? 0 : 1;
  std::string ascii;
  for (size_t i = 2; i + 1 < bytes.size(); i += 2) {
    const bool plain = bytes[i + 1 - low] == 0 && static_cast<unsigned char>(bytes[i + low]) < 0x80;
    ascii += plain ? bytes[i + low] : '?';
  }
  return ascii;
}

/// From the root element on, without comments or carriage returns. hwloc's own parser, which it
/// uses where libxml2 is absent, accepts none of those.
std::string bare_elements(std::string_view xml) {
  std::string bare;
  while (!xml.empty()) {
    const size_t comment = xml.find("<!--");
    bare += xml.substr(0, comment);
    const size_t end = comment == std::string_view::npos ? comment : xml.find("-->", comment);
    xml.remove_prefix(end == std::string_view::npos ? xml.size() : end + 3);
  }
  std::erase(bare, '\r');
  bare.erase(0, bare.find("<topology"));
  return bare;
}

/// hwloc wants each row of a matrix to state its length in characters, which an edit makes stale.
void recount_rows(std::string& xml) {
  for (const std::string_view start : {"<indexes length=\"", "<u64values length=\""}) {
    std::string counted;
    std::string_view rest = xml;
    for (size_t at = 0; (at = rest.find(start)) != std::string_view::npos;) {
      const size_t tag_end = rest.find('>', at);
      const size_t row_end = rest.find('<', tag_end);
      if (row_end == std::string_view::npos) break;
      counted += text("{}{}\"", rest.substr(0, at + start.size()), row_end - tag_end - 1);
      rest.remove_prefix(tag_end);
    }
    xml = counted.append(rest);
  }
}

/// Refuses what would crash hwloc, which follows null pointers where an object has only one set of
/// a pair, and recurses as deep as objects nest.
void check_objects(const std::string& path, std::string_view xml) {
  constexpr int kMostDepth = 100;
  int depth = 0;
  int objects = 0;
  for (size_t at = 0, end = 0; at != std::string_view::npos; at = xml.find('<', end)) {
    end = xml.find('>', at);
    const std::string_view tag = xml.substr(at, end - at);
    if (tag.starts_with("</object")) depth = std::max(depth - 1, 0);
    if (!tag.starts_with("<object")) continue;
    ++objects;
    if (!tag.ends_with('/') && ++depth > kMostDepth) {
      refuse_file(path, text("is malformed: its objects nest more than {} deep", kMostDepth));
    }
    const auto has = [&](std::string_view name) {
      return tag.find(name) != std::string_view::npos;
    };
    for (const std::string_view complete : {"complete_cpuset", "complete_nodeset"}) {
      if (has(complete.substr(complete.find('_') + 1)) && !has(complete)) {
        refuse_file(path, text("is malformed: its object number {} has no {}; {}", objects,
                               complete, kRemedy));
      }
    }
  }
}

}  // namespace

void refuse_file(const std::string& path, std::string_view complaint) {
  fail(rfInvalidArgument, "topology file \"{}\" {}", path, complaint);
}

std::string read_topology_xml(const std::string& path) {
  std::string content = read_whole(path);
  if (content.starts_with("\xff\xfe") || content.starts_with("\xfe\xff")) {
    content = from_utf16(content);
  }
  if (content.starts_with("\xef\xbb\xbf")) content.erase(0, 3);
  if (content.find_first_not_of(kSpace) == std::string::npos) {
    refuse_file(path, text("is empty; {}", kRemedy));
  }
  if (content.starts_with("\x1f\x8b")) refuse_file(path, "is compressed; unpack it with gunzip");
  const std::string_view declaration = std::string_view(content).substr(0, content.find('>'));
  if (declaration.find("8859") != std::string_view::npos ||
      declaration.find("1252") != std::string_view::npos) {
    std::ranges::replace_if(content, [](unsigned char byte) { return byte >= 0x80; }, '?');
  }
  std::string xml = bare_elements(content);
  recount_rows(xml);
  if (xml.empty()) {
    refuse_file(path, text("is {}; {}",
                           content.find("<system") != std::string::npos
                               ? "in NCCL's format, not hwloc's"
                               : "not hwloc XML: it has no <topology> element",
                           kRemedy));
  }
  const size_t end = xml.find("</topology>");
  if (end == std::string::npos) {
    refuse_file(path, "is cut short: it has no closing </topology>; copy it again");
  }
  if (xml.find("<topology", end) != std::string::npos) {
    refuse_file(path, "holds more than one <topology>; keep one machine in each file");
  }
  check_objects(path, xml);
  return "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<!DOCTYPE topology SYSTEM \"hwloc2.dtd\">\n" +
         xml.substr(0, end) + "</topology>\n";
}

std::string why_refused(std::string_view xml) {
  if (xml.find("<topology version=\"3") != std::string_view::npos) {
    return "is in hwloc's format 3, which this hwloc cannot read; export it again with "
           "`lstopo --whole-io --export-xml-flags v2 --of xml FILE`";
  }
  return "is malformed: hwloc cannot load it; set HWLOC_XML_VERBOSE=1 to see where";
}

}  // namespace rf

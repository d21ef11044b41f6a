// executor/reduction.hpp's rules, one element at a time.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "base/float_reference.hpp"
#include "executor/cpu/loops.hpp"

namespace rf::test {

/// Null unless `type` is a float narrower than fp32.
const ReferenceFloat* narrow_float(rfDataType_t type);

/// The bytes of one element in a range of this form.
size_t width(rfDataType_t type, Form form);

/// What a target of form `target` must hold.
std::vector<std::byte> expected(const Reduction& reduction, std::span<const cpu::Source> sources,
                                Form target, size_t count, bool finish);

}  // namespace rf::test

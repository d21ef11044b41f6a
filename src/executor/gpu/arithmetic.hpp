// executor/reduction.hpp on the GPU. Type and operator are values, not template arguments: where a
// caller passes constants the branches fold away, and elsewhere they are uniform and cost less than
// the memory access beside them. So there is one kernel for all types, and it builds in seconds.
#pragma once

#include <cfloat>
#include <cmath>

#include "executor/reduction.hpp"
#include "platform/device.hpp"

namespace rf::kernels {

using device::Pack;

/// The accumulators for one Pack of elements: 1, 2 or 4 Packs of them.
struct Accumulators {
  Pack quad[4];
  RF_DEVICE uint32_t& operator[](int i) { return quad[i / 4].word[i % 4]; }
  RF_DEVICE uint32_t operator[](int i) const { return quad[i / 4].word[i % 4]; }
};

RF_DEVICE float as_float(uint32_t bits) { return bits_as<float>(bits); }
RF_DEVICE uint32_t as_word(float value) { return bits_as<uint32_t>(value); }

/// The types that some code is compiled for.
enum class Types : uint8_t {
  Common,  ///< those of training, in a sum with no division
  Bytes,   ///< those of one byte, whose Pack needs the most accumulators
  Longer,
  All,
};

class Arithmetic {
 public:
  RF_DEVICE explicit Arithmetic(const Reduction& reduction)
      : type_(reduction.type),
        size_(size_of(reduction.type)),
        op_(reduction.op),
        signed_(reduction.type == rfInt8 || reduction.type == rfInt32 || reduction.type == rfInt64),
        average_(reduction.op == Op::Avg),
        premultiplies_(reduction.op == Op::PreMulSum),
        common_(reduction.common()),
        ranks_(reduction.ranks),
        scale_(average_ ? reduction.average_scale() : 1),
        divisor_(average_ ? reduction.average_divisor() : 1),
        scalar_(reduction.scalar) {}

  // Each `with_` calls `body` with a copy of this of which the compiler knows more.

  /// Whether `as_common` may be used.
  [[nodiscard]] RF_DEVICE bool common() const { return common_; }
  /// It knows everything.
  template <class Body>
  RF_DEVICE void as_common(Body body) const {
    with_type<Types::Common>([&](Arithmetic known) RF_INLINE {
      if (average_) {
        known.average_ = true;
        body(known);
      } else {
        known.average_ = false;
        body(known);
      }
    });
  }

  /// Whether `as_sum` may be used.
  [[nodiscard]] RF_DEVICE bool sums() const {
    return op_ != Op::Max && op_ != Op::Min && op_ != Op::Prod;
  }
  /// It knows the type, and that sources are added.
  template <class Body>
  RF_DEVICE void as_sum(Body body) const {
    with_type<Types::All>([&](Arithmetic known) RF_INLINE {
      known.op_ = Op::Sum;
      body(known);
    });
  }

  /// It knows the type, but for an integer's sign.
  template <Types Among, class Body>
  RF_DEVICE void with_type(Body body) const {
    const auto as = [&](rfDataType_t type) RF_INLINE {
      Arithmetic known = sized(size_of(type));
      known.type_ = type;
      if (Among == Types::Common) {
        known.op_ = Op::Sum;
        known.premultiplies_ = false;
        known.divisor_ = 1;
      }
      body(known);
    };
    if constexpr (Among == Types::All) {
      size_ == 1 ? with_type<Types::Bytes>(body) : with_type<Types::Longer>(body);
    } else if constexpr (Among == Types::Bytes) {
      if constexpr (device::kReducesFnuz) {
        if (type_ == rfFloat8e4m3fnuz) return as(rfFloat8e4m3fnuz);
        if (type_ == rfFloat8e5m2fnuz) return as(rfFloat8e5m2fnuz);
      }
      type_ == rfFloat8e4m3   ? as(rfFloat8e4m3)
      : type_ == rfFloat8e5m2 ? as(rfFloat8e5m2)
                              : as(rfUint8);
    } else if (type_ == rfFloat32) {
      as(rfFloat32);
    } else if (type_ == rfFloat16) {
      as(rfFloat16);
    } else if (Among == Types::Common || type_ == rfBfloat16) {
      as(rfBfloat16);
    } else {
      type_ == rfFloat64 ? as(rfFloat64) : size_ == 4 ? as(rfUint32) : as(rfUint64);
    }
  }

  /// It knows how sources combine.
  template <class Body>
  RF_DEVICE void with_operator(Body body) const {
    const auto as = [&](Op op) RF_INLINE {
      Arithmetic known = *this;
      known.op_ = op;
      body(known);
    };
    if (op_ == Op::Max || op_ == Op::Min) {
      op_ == Op::Max ? as(Op::Max) : as(Op::Min);
    } else {
      op_ == Op::Prod ? as(Op::Prod) : as(Op::Sum);
    }
  }

  /// It knows the size of an element.
  template <class Body>
  RF_DEVICE void with_size(Body body) const {
    if (size_ == 4) {
      body(sized(4));
    } else if (size_ == 2) {
      body(sized(2));
    } else if (size_ == 8) {
      body(sized(8));
    } else {
      body(sized(1));
    }
  }

  [[nodiscard]] RF_DEVICE uint32_t size() const { return size_; }
  [[nodiscard]] RF_DEVICE bool premultiplies() const { return premultiplies_; }
  [[nodiscard]] RF_DEVICE int wide_packs() const {
    return static_cast<int>(wide_ratio(type_, size_));
  }

  [[nodiscard]] RF_DEVICE Accumulators widen(const Pack& pack, Form form) const {
    Accumulators wide = widen(pack);
    if (average_ && form == Form::Raw && is_float(type_)) {
      each_float(wide, [&](auto value) { return value * scale_; });
    }
    return wide;
  }

  /// The total that any source replaces when it is added. After `find_identity`.
  [[nodiscard]] RF_DEVICE Accumulators identity() const {
    const auto word = static_cast<uint32_t>(identity_);
    const Pack rest{{word, word, word, word}};
    return {{Pack::of(identity_, identity_), rest, rest, rest}};
  }
  /// Apart from the constructor, since short calls don't need it.
  RF_DEVICE void find_identity() {
    if (is_float(type_)) {
      const float value = op_ == Op::Max    ? -INFINITY
                          : op_ == Op::Min  ? INFINITY
                          : op_ == Op::Prod ? 1.0F
                                            : -0.0F;
      identity_ = size_ == 8 ? bits_as<uint64_t>(static_cast<double>(value)) : as_word(value);
    } else {
      const uint64_t all = ~uint64_t{0} >> (64 - 8 * size_);
      const uint64_t lowest = signed_ ? all / 2 + 1 : 0;
      identity_ = op_ == Op::Max ? lowest : op_ == Op::Min ? all ^ lowest : op_ == Op::Prod ? 1 : 0;
    }
    if (size_ != 8) identity_ |= identity_ << 32;
  }

  /// Widens and combines with no branch, which would hold all of the Pack's elements in registers.
  RF_DEVICE void add(Accumulators& total, const Pack& pack, Form form) const {
    Accumulators wide = widen(pack);
    if (op_ == Op::Sum && is_float(type_)) {
      const float scale = form == Form::Raw ? scale_ : 1;
      each_float(wide, [&](auto value) { return value * scale; });
    }
    combine(total, wide, op_);
  }

  /// Combines by the operator. The `first` source starts the total.
  RF_DEVICE void add(Accumulators& total, const Accumulators& next, bool first) const {
    if (!first) {
      combine(total, next, op_);
      return;
    }
    total.quad[0] = next.quad[0];
    each_word([&](int i) { total[i] = next[i]; });
  }

  [[nodiscard]] RF_DEVICE Pack narrow(Accumulators total, bool finish) const {
    if (average_ && is_float(type_)) average_floats(total, finish);
    if (average_ && !is_float(type_) && finish) average_integers(total);
    return narrow(total);
  }

  [[nodiscard]] RF_DEVICE Pack premultiply(const Pack& pack) const {
    Accumulators factors = widen(Pack::of(scalar_, scalar_));
    if (size_ != 8) each_word([&](int i) { factors[i] = factors[0]; });
    Accumulators product = widen(pack);
    combine(product, factors, Op::Prod);
    return narrow(product);
  }

 private:
  [[nodiscard]] RF_DEVICE Arithmetic sized(uint32_t size) const {
    Arithmetic known = *this;
    known.size_ = size;
    return known;
  }
  [[nodiscard]] RF_DEVICE bool is(rfDataType_t type) const {
    return (device::kReducesFnuz || !is_fnuz(type)) && size_ == size_of(type) && type_ == type;
  }

  /// Calls `body` with the index of each 32-bit accumulator.
  template <class Body>
  RF_DEVICE void each_word(Body body) const {
    const uint32_t quads = 4 / size_;
#pragma unroll
    for (int quad = 0; quad < 4; ++quad) {
      if (quad > 0 && static_cast<uint32_t>(quad) >= quads) break;
#pragma unroll
      for (int i = 0; i < 4; ++i) body(4 * quad + i);
    }
  }

  template <class T, class Body>
  RF_DEVICE static void each_pair(Accumulators& a, const Accumulators& b, Body body) {
    const auto at = [&](int i) {
      return bits_as<uint64_t>(body(bits_as<T>(a.quad[0].half(i)), bits_as<T>(b.quad[0].half(i))));
    };
    a.quad[0] = Pack::of(at(0), at(1));
  }

  template <class Body>
  RF_DEVICE void each_float(Accumulators& a, Body body) const {
    if (is(rfFloat64)) {
      each_pair<double>(a, a, [&](double value, double) { return body(value); });
    } else {
      each_word([&](int i) { a[i] = as_word(body(as_float(a[i]))); });
    }
  }

  /// Applies `floats` or `integers` to each pair. Integers arrive with `flip` xor-ed in, which
  /// makes an unsigned comparison right for signed types.
  template <class Floats, class Integers>
  RF_DEVICE void zip(Accumulators& a, const Accumulators& b, bool flip, Floats floats,
                     Integers integers) const {
    if (is(rfFloat64)) {
      each_pair<double>(a, b, floats);
    } else if (size_ == 2 || (size_ != 8 && is_float(type_))) {
      each_word([&](int i) { a[i] = as_word(floats(as_float(a[i]), as_float(b[i]))); });
    } else if (size_ == 8) {
      const uint64_t top = flip ? uint64_t{1} << 63 : 0;
      each_pair<uint64_t>(a, b,
                          [&](uint64_t x, uint64_t y) { return integers(x ^ top, y ^ top) ^ top; });
    } else {
      const uint32_t top = flip ? 1U << (8 * size_ - 1) : 0;
      each_word([&](int i) { a[i] = integers(a[i] ^ top, b[i] ^ top) ^ top; });
    }
  }

  RF_DEVICE void combine(Accumulators& a, const Accumulators& b, Op op) const {
    if (op == Op::Prod) {
      const auto times = [](auto x, auto y) { return x * y; };
      zip(a, b, false, times, times);
    } else if (op == Op::Max || op == Op::Min) {
      const auto pick = [&](auto x, auto y) {
        return (op == Op::Min ? y < x : y > x) || y != y ? y : x;
      };
      zip(a, b, signed_, pick, pick);
    } else {
      const auto plus = [](auto x, auto y) { return x + y; };
      zip(a, b, false, plus, plus);
    }
  }

  template <class Format>
  RF_DEVICE static void widen_fp8(const Pack& pack, Accumulators& wide) {
#pragma unroll
    for (int i = 0; i < 16; i += 2) {
      float low = 0;
      float high = 0;
      device::widen_fp8<Format>(pack.word[i / 4] >> i % 4 * 8, low, high);
      wide[i] = as_word(low);
      wide[i + 1] = as_word(high);
    }
  }

  template <class Format>
  RF_DEVICE static Pack narrow_fp8(const Accumulators& total) {
    Pack pack{};
#pragma unroll
    for (int i = 0; i < 16; i += 2) {
      pack.word[i / 4] |= device::narrow_fp8<Format>(as_float(total[i]), as_float(total[i + 1]))
                          << i % 4 * 8;
    }
    return pack;
  }

  [[nodiscard]] RF_DEVICE Accumulators widen(const Pack& pack) const {
    Accumulators wide{{pack}};
    if (size_ == 2) {
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        float low = as_float(pack.word[i] << 16);
        float high = as_float(pack.word[i] & 0xffff0000);
        if (is(rfFloat16)) device::widen_halves(pack.word[i], low, high);
        wide[2 * i] = as_word(low);
        wide[2 * i + 1] = as_word(high);
      }
    } else if (is(rfFloat8e4m3)) {
      widen_fp8<Float8E4M3>(pack, wide);
    } else if (is(rfFloat8e5m2)) {
      widen_fp8<Float8E5M2>(pack, wide);
    } else if (is(rfFloat8e4m3fnuz)) {
      widen_fp8<Float8E4M3Fnuz>(pack, wide);
    } else if (is(rfFloat8e5m2fnuz)) {
      widen_fp8<Float8E5M2Fnuz>(pack, wide);
    } else if (size_ == 1) {
      each_word([&](int i) { wide[i] = pack.word[i / 4] >> i % 4 * 8 & 0xff; });
    }
    return wide;
  }

  [[nodiscard]] RF_DEVICE Pack narrow(Accumulators total) const {
    if (is(rfFloat64)) {
      each_pair<double>(total, total, [](double x, double) {
        return x != x ? bits_as<double>(~uint64_t{0} >> 1) : x;
      });
    } else if (is(rfFloat32)) {
      each_word([&](int i) {
        const float x = as_float(total[i]);
        if (x != x) total[i] = ~0U >> 1;
      });
    } else if (is(rfFloat8e4m3)) {
      return narrow_fp8<Float8E4M3>(total);
    } else if (is(rfFloat8e5m2)) {
      return narrow_fp8<Float8E5M2>(total);
    } else if (is(rfFloat8e4m3fnuz)) {
      return narrow_fp8<Float8E4M3Fnuz>(total);
    } else if (is(rfFloat8e5m2fnuz)) {
      return narrow_fp8<Float8E5M2Fnuz>(total);
    }
    Pack pack = total.quad[0];
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      if (size_ == 2) {
        const float low = as_float(total[2 * i]);
        const float high = as_float(total[2 * i + 1]);
        pack.word[i] =
            is(rfFloat16) ? device::narrow_halves(low, high) : device::narrow_bfloats(low, high);
      } else if (size_ == 1) {
        pack.word[i] = (total[4 * i] & 0xff) | (total[4 * i + 1] & 0xff) << 8 |
                       (total[4 * i + 2] & 0xff) << 16 | total[4 * i + 3] << 24;
      }
    }
    return pack;
  }

  [[nodiscard]] RF_DEVICE float largest() const {
    if (is(rfFloat16)) return Float16::widen(Float16::kLargest);
    if (is(rfBfloat16)) return Bfloat16::widen(Bfloat16::kLargest);
    return FLT_MAX;  // fp8 clamps as it is narrowed
  }

  RF_DEVICE void average_floats(Accumulators& total, bool finish) const {
    const float most_float = largest();
    const auto clamped = [&](auto mean, auto sum) {
      using T = decltype(sum);
      const T most = sizeof(T) == 8 ? static_cast<T>(DBL_MAX) : most_float;
      return fabs(mean) > most && fabs(sum) < INFINITY ? copysign(most, mean) : mean;
    };
    if (finish && divisor_ != 1) {
      each_float(total, [&](auto sum) { return clamped(sum / divisor_, sum); });
    } else if (size_ == 2) {
      each_float(total, [&](auto sum) { return clamped(sum, sum); });
    }
  }

  RF_DEVICE void average_integers(Accumulators& total) const {
    const auto divide = [&](auto sum, auto top) {
      const auto mask = top | (top - 1);
      const bool negative = signed_ && (sum & top) != 0;
      const auto size = ((negative ? 0 - sum : sum) & mask) / ranks_;
      return negative ? 0 - size : size;
    };
    if (size_ == 8) {
      each_pair<uint64_t>(total, total,
                          [&](uint64_t sum, uint64_t) { return divide(sum, uint64_t{1} << 63); });
    } else {
      each_word([&](int i) { total[i] = divide(total[i], 1U << (8 * size_ - 1)); });
    }
  }

  rfDataType_t type_;
  uint32_t size_;
  Op op_;
  bool signed_;
  bool average_;
  bool premultiplies_;
  bool common_;
  uint32_t ranks_;
  float scale_;
  float divisor_;
  uint64_t scalar_;
  uint64_t identity_ = 0;
};

}  // namespace rf::kernels

// The reduction loop, written once on the compiler's vectors. A block of accumulators stays in
// registers while every source passes, so each byte is read once and each target written once.
// Only the plain sum has loops of its own: the rest branch on the operator, always the same way,
// which keeps the code small and quick to compile.
#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "executor/cpu/loops_formats.hpp"
#include "executor/cpu/loops_job.hpp"

// A macro, since a lambda would take the
// accumulators' address, and sanitizers would then keep them in memory.
// NOLINTNEXTLINE(bugprone-macro-parentheses): it declares a name
#define RF_EACH_VECTOR(v) _Pragma("GCC unroll 4") for (size_t v = 0; v < Vectors; ++v)

namespace rf::cpu {

template <class T>
struct [[gnu::packed, gnu::may_alias]] Unaligned {
  T value;
};

/// Reduces blocks of `Vectors` vectors in format F. With `OneLane`, a block is a single element.
template <class F, size_t Vectors, bool OneLane>
class Loop {
  using Element = typename F::Element;
  using Scalar = typename F::Scalar;
  using Stored = typename F::Stored;
  using Acc = typename F::Acc;

  static constexpr size_t kBlock = OneLane ? 1 : Vectors * F::kLanes;
  static constexpr bool kFloat = std::is_floating_point_v<Scalar>;
  static constexpr bool kWidens = sizeof(Element) < sizeof(Scalar);

 public:
  /// Does whole blocks from element `at` on, and returns where it stopped.
  RF_LOOP_INLINE static size_t run(const Job& job, size_t at) {
    if (job.elements - at < kBlock) return at;
    return job.plain_sum ? sum(job, at) : general(job, at);
  }

 private:
  /// Vector `v` of the block at element `at`, in a range of T.
  template <class V, class T>
  RF_LOOP_INLINE static V load(const std::byte* data, size_t at, size_t v) {
    const std::byte* from = data + (at * sizeof(T)) + (v * sizeof(V));
    if constexpr (OneLane) {
      return V{reinterpret_cast<const Unaligned<T>*>(from)->value};
    } else {
      return reinterpret_cast<const Unaligned<V>*>(from)->value;
    }
  }

  template <class T, class V>
  RF_LOOP_INLINE static void store(std::byte* data, size_t at, size_t v, V value) {
    std::byte* to = data + (at * sizeof(T)) + (v * sizeof(V));
    if constexpr (OneLane) {
      reinterpret_cast<Unaligned<T>*>(to)->value = value[0];
    } else {
      reinterpret_cast<Unaligned<V>*>(to)->value = value;
    }
  }

  RF_LOOP_INLINE static Acc widened(const std::byte* data, size_t at, size_t v) {
    return F::widen(load<Stored, Element>(data, at, v));
  }

  // C arrays, since std::array's members would be shared inline functions.
  static size_t sum(const Job& shared, size_t at) {
    // Copies, since any store to a target might change the originals, for all the compiler knows.
    const Source* const sources = shared.sources;
    const Source* const sources_end = shared.sources_end;
    const Target* const targets = shared.targets;
    const Target* const targets_end = shared.targets_end;
    for (const size_t last = shared.elements - kBlock; at <= last; at += kBlock) {
      Acc acc[Vectors];
      const std::byte* first = sources->data;
      RF_EACH_VECTOR(v) acc[v] = widened(first, at, v);
      for (const Source* source = sources + 1; source != sources_end; ++source) {
        const std::byte* data = source->data;
        RF_EACH_VECTOR(v) acc[v] += widened(data, at, v);
      }
      Stored result[Vectors];
      RF_EACH_VECTOR(v) result[v] = F::narrow(acc[v]);
      for (const Target* target = targets; target != targets_end; ++target) {
        std::byte* data = target->data;
        RF_EACH_VECTOR(v) store<Element>(data, at, v, result[v]);
      }
    }
    return at;
  }

  static size_t general(const Job& job, size_t at) {
    const Op op = job.reduction.op;
    const Scalar sign = sign_bit(job.reduction.type);
    const Scalar factor = factor_of(job.reduction);
    const Scalar divisor = kFloat ? static_cast<Scalar>(job.reduction.average_divisor()) : 1;
    for (const size_t last = job.elements - kBlock; at <= last; at += kBlock) {
      Acc acc[Vectors];
      RF_EACH_VECTOR(v) acc[v] = Acc{};
      for (const Source* source = job.sources; source != job.sources_end; ++source) {
        const std::byte* data = source->data;
        Acc next[Vectors];
        if (kWidens && source->form == Form::Wide) {
          RF_EACH_VECTOR(v) next[v] = load<Acc, Scalar>(data, at, v);
        } else {
          RF_EACH_VECTOR(v) next[v] = widened(data, at, v);
        }
        if (op == Op::PreMulSum && source->own) {
          RF_EACH_VECTOR(v) next[v] = F::widen(F::narrow(next[v] * factor));
        } else if (kFloat && op == Op::Avg && source->form == Form::Raw) {
          RF_EACH_VECTOR(v) next[v] *= factor;
        }
        if (source == job.sources) {
          RF_EACH_VECTOR(v) acc[v] = next[v];
        } else if (op == Op::Prod) {
          RF_EACH_VECTOR(v) acc[v] *= next[v];
        } else if (op == Op::Max) {
          RF_EACH_VECTOR(v) acc[v] = pick(next[v], acc[v], next[v], acc[v], sign);
        } else if (op == Op::Min) {
          RF_EACH_VECTOR(v) acc[v] = pick(acc[v], next[v], next[v], acc[v], sign);
        } else {
          RF_EACH_VECTOR(v) acc[v] += next[v];
        }
      }

      if (op == Op::Avg && job.finish) {
        if constexpr (kFloat) {
          RF_EACH_VECTOR(v) acc[v] = clamped(acc[v] / divisor, acc[v]);
        } else {
          RF_EACH_VECTOR(v) acc[v] = divided(acc[v], job.reduction.ranks, sign);
        }
      }
      Stored result[Vectors];
      RF_EACH_VECTOR(v) result[v] = F::narrow(op == Op::Avg ? narrowable(acc[v]) : acc[v]);
      for (const Target* target = job.targets; target != job.targets_end; ++target) {
        std::byte* data = target->data;
        if constexpr (kWidens) {
          if (target->form == Form::Wide) {
            RF_EACH_VECTOR(v) store<Scalar>(data, at, v, with_one_nan(acc[v]));
            continue;
          }
        }
        RF_EACH_VECTOR(v) store<Element>(data, at, v, result[v]);
      }
    }
    return at;
  }

  /// Zero but for signed integers, which order as unsigned ones once this bit is flipped.
  RF_LOOP_INLINE static Scalar sign_bit(rfDataType_t type) {
    const bool is_signed = type == rfInt8 || type == rfInt32 || type == rfInt64;
    return static_cast<Scalar>(is_signed ? uint64_t{1} << ((8 * sizeof(Scalar)) - 1) : 0);
  }

  /// What multiplies the sources that are scaled.
  RF_LOOP_INLINE static Scalar factor_of(const Reduction& reduction) {
    if constexpr (kFloat) {
      if (reduction.op == Op::Avg) return reduction.average_scale();
    }
    using Bits = std::conditional_t<sizeof(Element) == 4, uint32_t, uint64_t>;
    if constexpr (std::is_floating_point_v<Element>) {
      return lanes_as<Element>(static_cast<Bits>(reduction.scalar));
    } else {
      return F::widen(Stored{static_cast<Element>(reduction.scalar)})[0];
    }
  }

  /// `next` where `high` is above `low` or `next` is NaN, else `acc`.
  RF_LOOP_INLINE static Acc pick(Acc high, Acc low, Acc next, Acc acc, Scalar sign) {
    if constexpr (kFloat) {
      return ((high > low) | (next != next)) ? next : acc;  // NOLINT(misc-redundant-expression)
    } else {
      return (high ^ sign) > (low ^ sign) ? next : acc;
    }
  }

  /// `value`, held within the type's range wherever `origin` is finite.
  RF_LOOP_INLINE static Acc clamped(Acc value, Acc origin) {
    const Acc most = Acc{} + F::largest();
    Acc held = value > most ? most : value;
    held = held < -most ? -most : held;
    return origin - origin == 0 ? held : value;  // NOLINT(misc-redundant-expression)
  }

  RF_LOOP_INLINE static Acc narrowable(Acc average) {
    if constexpr (kWidens) return clamped(average, average);
    return average;
  }

  [[gnu::noinline]] static Acc divided(Acc sums, uint32_t ranks, Scalar sign) {
    for (size_t lane = 0; lane < (OneLane ? 1 : F::kLanes); ++lane) {
      const bool negative = (sums[lane] & sign) != 0;
      const auto quotient = static_cast<Scalar>(negative ? -sums[lane] : sums[lane]) / ranks;
      sums[lane] = static_cast<Scalar>(negative ? -quotient : quotient);
    }
    return sums;
  }
};

/// Calls Isa::run<F> with the format of the job's type.
template <class Isa>
size_t run_in_format(const Job& job, size_t at) {
  switch (job.reduction.type) {
    case rfInt8:
    case rfUint8:
      return Isa::template run<IntegerFormat<Isa, uint8_t>>(job, at);
    case rfInt32:
    case rfUint32:
      return Isa::template run<IntegerFormat<Isa, uint32_t>>(job, at);
    case rfInt64:
    case rfUint64:
      return Isa::template run<IntegerFormat<Isa, uint64_t>>(job, at);
    case rfFloat32:
      return Isa::template run<NativeFloatFormat<Isa, float>>(job, at);
    case rfFloat64:
      return Isa::template run<NativeFloatFormat<Isa, double>>(job, at);
    case rfBfloat16:
      return Isa::template run<Bfloat16Format<Isa>>(job, at);
    case rfFloat16:
      return Isa::template run<SmallFloatFormat<Isa, Float16, uint16_t>>(job, at);
    case rfFloat8e4m3:
      return Isa::template run<SmallFloatFormat<Isa, Float8E4M3, uint8_t>>(job, at);
    case rfFloat8e5m2:
      return Isa::template run<SmallFloatFormat<Isa, Float8E5M2, uint8_t>>(job, at);
    case rfFloat8e4m3fnuz:
      return Isa::template run<SmallFloatFormat<Isa, Float8E4M3Fnuz, uint8_t>>(job, at);
    case rfFloat8e5m2fnuz:
      return Isa::template run<SmallFloatFormat<Isa, Float8E5M2Fnuz, uint8_t>>(job, at);
  }
  return at;
}

}  // namespace rf::cpu

#undef RF_EACH_VECTOR

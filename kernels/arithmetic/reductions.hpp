// Which type implements each pair of an element and an operator.
#pragma once

#include "kernels/arithmetic/accumulators.hpp"

namespace gpuccl {

GPUCCL_CALLS_ANY
template <class T, class Wrapping, class Visitor>
GPUCCL_SHARED bool visit_number(gpuccl_operator op, Visitor &visitor) {
  switch (op) {
  case GPUCCL_OPERATOR_SUM: return visitor(Sum<Wrapping>{}), true;
  case GPUCCL_OPERATOR_PRODUCT: return visitor(Product<Wrapping>{}), true;
  case GPUCCL_OPERATOR_MIN: return visitor(Extreme<T, false>{}), true;
  case GPUCCL_OPERATOR_MAX: return visitor(Extreme<T, true>{}), true;
  default: return false;
  }
}

GPUCCL_CALLS_ANY
template <class T, class Visitor>
GPUCCL_SHARED bool visit_real(gpuccl_operator op, Visitor &visitor) {
  if constexpr (!is_wide<T>) {
    if (op == GPUCCL_OPERATOR_AVERAGE) {
      return visitor(RealAverage<T>{}), true;
    }
  }
  return visit_number<T, T>(op, visitor);
}

template <class Format, class Visitor> struct InFloatVisitor {
  Visitor &visitor;

  GPUCCL_CALLS_ANY
  template <class Op> GPUCCL_SHARED void operator()(Op /*op*/) const {
    visitor(InFloat<Format, Op>{});
  }
};

template <class Format, class Visitor>
GPUCCL_SHARED bool visit_narrow(gpuccl_operator op, Visitor &visitor) {
  InFloatVisitor<Format, Visitor> in_float{visitor};
  return visit_real<float>(op, in_float);
}

GPUCCL_CALLS_ANY
template <class T, class Visitor>
GPUCCL_SHARED bool visit_integer(gpuccl_operator op, Visitor &visitor) {
  using Bits = std::make_unsigned_t<T>;
  switch (op) {
  case GPUCCL_OPERATOR_AVERAGE: return visitor(IntegerAverage<T>{}), true;
  case GPUCCL_OPERATOR_AND: return visitor(Logical<Bits, GPUCCL_OPERATOR_BIT_AND>{}), true;
  case GPUCCL_OPERATOR_OR: return visitor(Logical<Bits, GPUCCL_OPERATOR_BIT_OR>{}), true;
  case GPUCCL_OPERATOR_XOR: return visitor(Logical<Bits, GPUCCL_OPERATOR_BIT_XOR>{}), true;
  case GPUCCL_OPERATOR_BIT_AND: return visitor(Bitwise<GPUCCL_OPERATOR_BIT_AND>{}), true;
  case GPUCCL_OPERATOR_BIT_OR: return visitor(Bitwise<GPUCCL_OPERATOR_BIT_OR>{}), true;
  case GPUCCL_OPERATOR_BIT_XOR: return visitor(Bitwise<GPUCCL_OPERATOR_BIT_XOR>{}), true;
  default: return visit_number<T, Bits>(op, visitor);
  }
}

GPUCCL_CALLS_ANY
template <class T, class Visitor>
GPUCCL_SHARED bool visit_complex(gpuccl_operator op, Visitor &visitor) {
  switch (op) {
  case GPUCCL_OPERATOR_SUM:
  case GPUCCL_OPERATOR_AVERAGE: return visit_real<T>(op, visitor);
  case GPUCCL_OPERATOR_PRODUCT: return visitor(ComplexProduct<T>{}), true;
  default: return false;
  }
}

GPUCCL_CALLS_ANY
template <class Value, class Index, class Visitor>
GPUCCL_SHARED bool visit_indexed(gpuccl_operator op, Visitor &visitor) {
  switch (op) {
  case GPUCCL_OPERATOR_MIN_INDEX: return visitor(ExtremeIndex<Value, Index, false>{}), true;
  case GPUCCL_OPERATOR_MAX_INDEX: return visitor(ExtremeIndex<Value, Index, true>{}), true;
  default: return false;
  }
}

/// Calls `visitor` with a value of the type that implements `reduction`, if there is one.
GPUCCL_CALLS_ANY
template <class Visitor> GPUCCL_SHARED bool visit_reduction(Reduction reduction, Visitor visitor) {
  const gpuccl_operator op = reduction.op;
  switch (reduction.element) {
  case GPUCCL_ELEMENT_I8: return visit_integer<int8_t>(op, visitor);
  case GPUCCL_ELEMENT_U8: return visit_integer<uint8_t>(op, visitor);
  case GPUCCL_ELEMENT_I16: return visit_integer<int16_t>(op, visitor);
  case GPUCCL_ELEMENT_U16: return visit_integer<uint16_t>(op, visitor);
  case GPUCCL_ELEMENT_I32: return visit_integer<int32_t>(op, visitor);
  case GPUCCL_ELEMENT_U32: return visit_integer<uint32_t>(op, visitor);
  case GPUCCL_ELEMENT_I64: return visit_integer<int64_t>(op, visitor);
  case GPUCCL_ELEMENT_U64: return visit_integer<uint64_t>(op, visitor);
  case GPUCCL_ELEMENT_F32: return visit_real<float>(op, visitor);
  case GPUCCL_ELEMENT_F64: return visit_real<double>(op, visitor);
  case GPUCCL_ELEMENT_F16: return visit_narrow<Float16>(op, visitor);
  case GPUCCL_ELEMENT_BF16: return visit_narrow<BFloat16>(op, visitor);
  case GPUCCL_ELEMENT_F8_E4M3: return visit_narrow<Float8E4M3>(op, visitor);
  case GPUCCL_ELEMENT_F8_E5M2: return visit_narrow<Float8E5M2>(op, visitor);
  case GPUCCL_ELEMENT_F80: return visit_real<Float80>(op, visitor);
  case GPUCCL_ELEMENT_F128: return visit_real<Float128>(op, visitor);
  case GPUCCL_ELEMENT_COMPLEX_F32: return visit_complex<float>(op, visitor);
  case GPUCCL_ELEMENT_COMPLEX_F64: return visit_complex<double>(op, visitor);
  case GPUCCL_ELEMENT_COMPLEX_F80: return visit_complex<Float80>(op, visitor);
  case GPUCCL_ELEMENT_COMPLEX_F128: return visit_complex<Float128>(op, visitor);
  case GPUCCL_ELEMENT_I16_I32: return visit_indexed<int16_t, int32_t>(op, visitor);
  case GPUCCL_ELEMENT_I32_I32: return visit_indexed<int32_t, int32_t>(op, visitor);
  case GPUCCL_ELEMENT_I64_I32: return visit_indexed<int64_t, int32_t>(op, visitor);
  case GPUCCL_ELEMENT_F32_I32: return visit_indexed<float, int32_t>(op, visitor);
  case GPUCCL_ELEMENT_F64_I32: return visit_indexed<double, int32_t>(op, visitor);
  case GPUCCL_ELEMENT_F80_I32: return visit_indexed<Float80, int32_t>(op, visitor);
  case GPUCCL_ELEMENT_F128_I32: return visit_indexed<Float128, int32_t>(op, visitor);
  case GPUCCL_ELEMENT_F32_F32: return visit_indexed<float, float>(op, visitor);
  case GPUCCL_ELEMENT_F64_F64: return visit_indexed<double, double>(op, visitor);
  default: return reduction.copies() && (visitor(Copy{}), true);
  }
}

struct ReductionFacts {
  bool exists = false;
  bool has_holes = false;
  bool relays = false;
  bool vectorized = false;
  bool rounds = false;
  bool pairwise = true;
  unsigned element_bytes = 1;
};

inline ReductionFacts facts_of(Reduction reduction) {
  ReductionFacts facts;
  visit_reduction(reduction, [&](auto op) {
    using Op = decltype(op);
    facts = {true,
             Op::has_holes,
             Op::relays,
             Op::vectorized,
             Op::rounds,
             Fold<Op>::pairwise,
             sizeof(typename Op::Element)};
  });
  return facts;
}

} // namespace gpuccl

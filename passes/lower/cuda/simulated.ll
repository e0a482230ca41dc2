define internal float @simulated.ex2.approx.f32(float %x) {
  %y = call float @llvm.exp2.f32(float %x)
  ret float %y
}

define internal float @simulated.ex2.approx.ftz.f32(float %x) {
  %y = call float @llvm.exp2.f32(float %x)
  %flushed = call float @simulated.flushed(float %y)
  ret float %flushed
}

define internal float @simulated.rcp.approx.ftz.f(float %x) {
  %divisor = call float @simulated.flushed(float %x)
  %y = fdiv float 1.0, %divisor
  %flushed = call float @simulated.flushed(float %y)
  ret float %flushed
}

; A zero of the same sign in the place of a subnormal.
define internal float @simulated.flushed(float %x) {
  %size = call float @llvm.fabs.f32(float %x)
  %is_subnormal = fcmp olt float %size, 0x3810000000000000
  %zero = fmul float %x, 0.0
  %y = select i1 %is_subnormal, float %zero, float %x
  ret float %y
}

define internal <2 x bfloat> @simulated.ff2bf16x2.rn(float %upper, float %lower) {
  %first = insertelement <2 x float> poison, float %lower, i32 0
  %both = insertelement <2 x float> %first, float %upper, i32 1
  %bits = bitcast <2 x float> %both to <2 x i32>
  %kept = lshr <2 x i32> %bits, splat (i32 16)
  %odd = and <2 x i32> %kept, splat (i32 1)
  %half = add <2 x i32> %odd, splat (i32 32767)
  %raised = add <2 x i32> %bits, %half
  %rounded = lshr <2 x i32> %raised, splat (i32 16)
  %is_nan = fcmp uno <2 x float> %both, %both
  %wide = select <2 x i1> %is_nan, <2 x i32> splat (i32 32767), <2 x i32> %rounded
  %narrow = trunc <2 x i32> %wide to <2 x i16>
  %pair = bitcast <2 x i16> %narrow to <2 x bfloat>
  ret <2 x bfloat> %pair
}

module @jit_functions attributes {mhlo.num_partitions = 1 : i32, mhlo.num_replicas = 1 : i32} {
  func.func public @main(%arg0: tensor<16xf32>, %arg1: tensor<16xf32>) -> (tensor<16xf32> {jax.result_info = "result[0][0]"}, tensor<16xf32> {jax.result_info = "result[0][1]"}, tensor<16xi1> {jax.result_info = "result[0][2]"}, tensor<16xf32> {jax.result_info = "result[0][3]"}, tensor<16xf32> {jax.result_info = "result[0][4]"}, tensor<16xf32> {jax.result_info = "result[0][5]"}, tensor<16xf32> {jax.result_info = "result[0][6]"}, tensor<16xf32> {jax.result_info = "result[0][7]"}, tensor<16xf32> {jax.result_info = "result[1][0]"}, tensor<16xf32> {jax.result_info = "result[1][1]"}, tensor<16xf32> {jax.result_info = "result[1][2]"}, tensor<16xi32> {jax.result_info = "result[2][0]"}, tensor<16x4xui8> {jax.result_info = "result[2][1]"}, tensor<8xi32> {jax.result_info = "result[3]"}, tensor<16xf32> {jax.result_info = "result[4][0]"}, tensor<16xf32> {jax.result_info = "result[4][1]"}) {
    %0 = stablehlo.reduce_precision %arg0, format = e5m10 : tensor<16xf32>
    %1 = stablehlo.reduce_precision %arg0, format = e8m7 : tensor<16xf32>
    %2 = stablehlo.reduce_precision %arg0, format = e3m0 : tensor<16xf32>
    %3 = chlo.next_after %arg0, %arg1 : tensor<16xf32>, tensor<16xf32> -> tensor<16xf32>
    %4 = stablehlo.bitcast_convert %3 : (tensor<16xf32>) -> tensor<16xi32>
    %5 = stablehlo.bitcast_convert %arg0 : (tensor<16xf32>) -> tensor<16x4xui8>
    %6 = stablehlo.reshape %arg1 : (tensor<16xf32>) -> tensor<8x2xf32>
    %7 = stablehlo.convert %6 : (tensor<8x2xf32>) -> tensor<8x2xf16>
    %8 = stablehlo.bitcast_convert %7 : (tensor<8x2xf16>) -> tensor<8xi32>
    %9 = stablehlo.abs %arg1 : tensor<16xf32>
    %cst = stablehlo.constant dense<1.500000e+00> : tensor<f32>
    %10 = stablehlo.broadcast_in_dim %cst, dims = [] : (tensor<f32>) -> tensor<16xf32>
    %11 = stablehlo.add %9, %10 : tensor<16xf32>
    %12 = stablehlo.reverse %arg1, dims = [0] : tensor<16xf32>
    %13 = stablehlo.abs %12 : tensor<16xf32>
    %cst_0 = stablehlo.constant dense<1.000000e-01> : tensor<f32>
    %14 = stablehlo.broadcast_in_dim %cst_0, dims = [] : (tensor<f32>) -> tensor<16xf32>
    %15 = stablehlo.add %13, %14 : tensor<16xf32>
    %16 = chlo.zeta %11, %15 : tensor<16xf32>, tensor<16xf32> -> tensor<16xf32>
    %17 = stablehlo.abs %arg1 : tensor<16xf32>
    %cst_1 = stablehlo.constant dense<2.000000e+00> : tensor<f32>
    %18 = stablehlo.broadcast_in_dim %cst_1, dims = [] : (tensor<f32>) -> tensor<16xf32>
    %19 = stablehlo.multiply %17, %18 : tensor<16xf32>
    %20 = stablehlo.floor %19 : tensor<16xf32>
    %21 = stablehlo.reverse %arg1, dims = [0] : tensor<16xf32>
    %22 = stablehlo.abs %21 : tensor<16xf32>
    %cst_2 = stablehlo.constant dense<1.000000e+00> : tensor<f32>
    %23 = stablehlo.broadcast_in_dim %cst_2, dims = [] : (tensor<f32>) -> tensor<16xf32>
    %24 = stablehlo.add %22, %23 : tensor<16xf32>
    %25 = chlo.polygamma %20, %24 : tensor<16xf32>, tensor<16xf32> -> tensor<16xf32>
    %26 = stablehlo.cbrt %arg0 : tensor<16xf32>
    %27 = stablehlo.round_nearest_afz %arg0 : tensor<16xf32>
    %28 = stablehlo.is_finite %arg0 : (tensor<16xf32>) -> tensor<16xi1>
    %29 = chlo.erfc %arg0 : tensor<16xf32> -> tensor<16xf32>
    %30 = chlo.erf_inv %arg0 : tensor<16xf32> -> tensor<16xf32>
    %31 = chlo.lgamma %arg0 : tensor<16xf32> -> tensor<16xf32>
    %32 = chlo.digamma %arg0 : tensor<16xf32> -> tensor<16xf32>
    %33 = chlo.bessel_i1e %arg0 : tensor<16xf32> -> tensor<16xf32>
    return %26, %27, %28, %29, %30, %31, %32, %33, %0, %1, %2, %4, %5, %8, %16, %25 : tensor<16xf32>, tensor<16xf32>, tensor<16xi1>, tensor<16xf32>, tensor<16xf32>, tensor<16xf32>, tensor<16xf32>, tensor<16xf32>, tensor<16xf32>, tensor<16xf32>, tensor<16xf32>, tensor<16xi32>, tensor<16x4xui8>, tensor<8xi32>, tensor<16xf32>, tensor<16xf32>
  }
}

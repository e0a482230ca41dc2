module @jit_whole_numbers attributes {mhlo.num_partitions = 1 : i32, mhlo.num_replicas = 1 : i32} {
  func.func public @main(%arg0: tensor<12xi32>, %arg1: tensor<12xi32>) -> (tensor<12xi32> {jax.result_info = "result[0]"}, tensor<12xi32> {jax.result_info = "result[1]"}, tensor<12xi32> {jax.result_info = "result[2]"}, tensor<12xi32> {jax.result_info = "result[3]"}, tensor<12xi32> {jax.result_info = "result[4]"}, tensor<12xui16> {jax.result_info = "result[5]"}, tensor<12xi32> {jax.result_info = "result[6][0]"}, tensor<12xui8> {jax.result_info = "result[6][1]"}, tensor<12xi32> {jax.result_info = "result[6][2]"}, tensor<i32> {jax.result_info = "result[6][3]"}) {
    %0 = stablehlo.convert %arg0 : (tensor<12xi32>) -> tensor<12xui16>
    %1 = stablehlo.convert %arg1 : (tensor<12xi32>) -> tensor<12xui16>
    %2 = stablehlo.shift_right_arithmetic %0, %1 : tensor<12xui16>
    %3 = stablehlo.count_leading_zeros %arg0 : tensor<12xi32>
    %4 = stablehlo.convert %arg0 : (tensor<12xi32>) -> tensor<12xui8>
    %5 = stablehlo.count_leading_zeros %4 : tensor<12xui8>
    %6 = stablehlo.popcnt %arg0 : tensor<12xi32>
    %7 = call @reduce(%arg0) : (tensor<12xi32>) -> tensor<i32>
    %8 = stablehlo.divide %arg0, %arg1 : tensor<12xi32>
    %9 = stablehlo.remainder %arg0, %arg1 : tensor<12xi32>
    %10 = stablehlo.shift_left %arg0, %arg1 : tensor<12xi32>
    %11 = stablehlo.shift_right_arithmetic %arg0, %arg1 : tensor<12xi32>
    %12 = stablehlo.shift_right_logical %arg0, %arg1 : tensor<12xi32>
    return %8, %9, %10, %11, %12, %2, %3, %5, %6, %7 : tensor<12xi32>, tensor<12xi32>, tensor<12xi32>, tensor<12xi32>, tensor<12xi32>, tensor<12xui16>, tensor<12xi32>, tensor<12xui8>, tensor<12xi32>, tensor<i32>
  }
  func.func private @reduce(%arg0: tensor<12xi32>) -> tensor<i32> {
    %c = stablehlo.constant dense<0> : tensor<i32>
    %0 = stablehlo.reduce(%arg0 init: %c) applies stablehlo.xor across dimensions = [0] : (tensor<12xi32>, tensor<i32>) -> tensor<i32>
    return %0 : tensor<i32>
  }
}

import threading

from cuda_emulator import machine, queues


class _Entered(threading.local):
    def __init__(self):
        self.former_devices = []


_entered = _Entered()


class Device:
    def __init__(self, device=None):
        self.id = machine.current_device() if device is None else int(device)

    def __int__(self):
        return self.id

    def __eq__(self, other):
        return isinstance(other, Device) and self.id == other.id

    def __hash__(self):
        return self.id

    def __repr__(self):
        return f"<CUDA Device {self.id}>"

    def __enter__(self):
        former = machine.current_device()
        self.use()
        _entered.former_devices.append(former)
        return self

    def __exit__(self, *args):
        machine.set_device(_entered.former_devices.pop())

    def use(self):
        machine.set_device(self.id)
        return self

    def synchronize(self):
        queues.synchronize_device(self.id)
